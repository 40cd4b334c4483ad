"""The folder that `ssokse prepare` writes, and tf.Transform's part in it."""

import sys

import pytest

from ssokse import Annotator
from transforms.io.prepared import read_index

from .helpers import ROOT, TEST, TICKETS, files_in, labels, texts

CUTS = "--min-df", 2, "--max-terms", 100


@pytest.fixture
def prepare(cli, output):
    def run(*flags):
        outcome = cli("prepare", "--input", TICKETS / "train.jsonl", "--output", output, *flags)
        assert outcome.code == 0, outcome.err
        return read_index(str(output)).corpus()

    return run


def test_the_kept_transform_maps_terms_to_the_columns_of_the_latest_vectors(prepare, output):
    tft = pytest.importorskip("tensorflow_transform")
    import tensorflow as tf

    earlier = prepare("--min-df", 20)
    corpus = prepare(*CUTS)
    assert len(earlier.vocabulary) < len(corpus.vocabulary) == 100
    assert earlier.frequencies.min() >= 20
    terms = tf.ragged.constant([[*corpus.vocabulary, "unheard"]]).to_sparse()
    found = tft.TFTransformOutput(str(output)).transform_raw_features({"term": terms})
    assert found["column"].values.numpy().tolist() == [*range(100), -1]

    prepare("--min-df", 1000)  # No term passes, so no transform may stay.
    assert not (output / "transform_fn").exists()


def test_the_vocabulary_is_the_same_pruned_or_without_tf_transform(prepare, output, monkeypatch):
    pytest.importorskip("tensorflow_transform")
    monkeypatch.setattr("transforms.build_vocabulary._PRUNE_ABOVE", 0)
    pruned = prepare(*CUTS)
    monkeypatch.setitem(sys.modules, "tensorflow_transform", None)  # As where it has no build.
    assert prepare(*CUTS).terms.equals(pruned.terms)
    assert not (output / "transform_fn").exists()


def test_a_prepared_folder_of_format_1_still_trains(cli, tmp_path):
    folder = ROOT / "tests/stored/format-1/prepared"
    before = files_in(folder)
    result = cli("train", "--prepared", folder, "--model", tmp_path / "m", "--json").json
    assert (result["counts"]["documents"], result["counts"]["labelled"]) == (100, 25)
    trained = Annotator.load(tmp_path / "m")
    assert set(read_index(str(folder)).corpus().vocabulary) <= set(trained.model_.vocabulary)
    assert trained.score(texts(TEST), labels(TEST)) > 0.5
    assert files_in(folder) == before


def test_buckets_sorted_in_several_passes_equal_those_sorted_in_one(prepare, monkeypatch):
    monkeypatch.setattr("ssokse.corpus.vectors.BUCKET_SIZE", 20)
    at_once = list(prepare().unlabelled())
    monkeypatch.setattr("transforms.write_buckets.FAN_OUT", 2)
    monkeypatch.setattr("transforms.write_buckets.RUN_BYTES", 1)
    assert len(at_once) > 8
    assert list(prepare().unlabelled()) == at_once
