import gzip
import os
import random
import shutil

import numpy as np
import pytest

from ssokse import Annotator
from ssokse.store import versions

from .helpers import (
    NAMES,
    TEST,
    TICKETS,
    TRAIN,
    command,
    files_in,
    labels,
    texts,
    topics,
    write_lines,
)

NAMED = "--label-names", TICKETS / "label_names.json"


def assert_same_scores(folder, annotator, records=TEST):
    trained = Annotator.load(folder)
    assert trained.model_.vocabulary == annotator.model_.vocabulary
    assert trained.model_.words == annotator.model_.words
    np.testing.assert_allclose(
        trained.predict_proba(texts(records)), annotator.predict_proba(texts(records)), atol=1e-4
    )


def test_beam_gives_the_annotators_model_whatever_the_sharding_workers_and_cores(tmp_path):
    records = topics(18_000, labelled=300)  # More than one bucket.
    settings = {"language": "none", "max_terms": 500, "budget": 200, "folds": 2}
    annotator = Annotator(**settings).fit(texts(records), labels(records))
    random.Random(0).shuffle(records)
    for n in range(3):
        write_lines(tmp_path / "in" / f"{n}.jsonl", records[n::3])
    zipped = tmp_path / "in" / "0.jsonl"
    zipped.with_suffix(".jsonl.gz").write_bytes(gzip.compress(zipped.read_bytes()))
    zipped.unlink()
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    flags += "--direct_num_workers=3", "--quiet"
    one_core = {min(os.sched_getaffinity(0))}
    done = command(
        "train",
        "--input",
        tmp_path / "in",
        "--model",
        tmp_path / "m",
        *flags,
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
        env=os.environ | {"TF_NUM_INTRAOP_THREADS": "3", "TF_NUM_INTEROP_THREADS": "3"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert_same_scores(tmp_path / "m", annotator, records[:500])
    assert {name.rpartition(".")[2] for name in files_in(tmp_path / "m")} == {
        "json",
        "npz",
        "arrow",
        "lock",
    }


def test_the_labelled_copy_of_an_id_wins(cli, annotator, tmp_path):
    corpus = write_lines(
        tmp_path / "all.jsonl", [{"id": r["id"], "text": r["text"]} for r in TRAIN]
    )
    labelled = write_lines(tmp_path / "some.jsonl", [r for r in TRAIN if "labels" in r])
    result = cli(
        "train", "--input", corpus, labelled, "--model", tmp_path / "m", *NAMED, "--json"
    ).json
    assert (result["counts"]["documents"], result["counts"]["skipped"]) == (320, 90)
    assert_same_scores(tmp_path / "m", annotator)


def test_prepare_tune_and_train_run_alone(cli, annotator, tmp_path):
    prepared, tuned = ("--prepared", tmp_path / "p", *NAMED), tmp_path / "tuned.toml"
    assert cli("prepare", "--input", TICKETS / "train.jsonl", "--output", tmp_path / "p").code == 0
    assert cli("train", *prepared, "--model", tmp_path / "m").code == 0
    assert_same_scores(tmp_path / "m", annotator)
    assert cli("train", *prepared, "--model", tmp_path / "m", "--seed", 1).failed(
        2, "prepared with seed 0"
    )

    result = cli("tune", *prepared, "--output", tuned, "--trials", 4, "--steps", 5, "--json").json
    scores = [trial["average_precision"] for trial in result["trials"]]
    assert len(set(scores)) > 1
    assert result["average_precision"] == max(scores)
    assert cli("train", *prepared, "--model", tmp_path / "m", "--settings", tuned).code == 0
    settings = vars(Annotator.load(tmp_path / "m").model_.settings)
    assert settings | result["settings"] | {"steps": 5} == settings


@pytest.mark.parametrize(
    ("extra", "phrase"),
    [
        ([{"id": "x", "text": 5, "labels": ["app"]}], "a labelled record was rejected"),
        ([{"id": "x", "text": 5}] * 4, "4 of 324 records were rejected"),
        (
            [{"id": "x", "text": "a", "labels": [label]} for label in "ab"],
            "'x' is labelled more than once",
        ),
    ],
)
def test_bad_training_data_leaves_the_model_as_it_was(cli, model, tmp_path, extra, phrase):
    copy = shutil.copytree(model, tmp_path / "m")
    path = write_lines(tmp_path / "a.jsonl", TRAIN + extra)
    assert cli("train", "--input", path, "--model", copy).failed(3, phrase)
    assert files_in(copy) == files_in(model)


def test_divergence_leaves_the_model_as_it_was(cli, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "m")
    outcome = cli(
        "train", "--input", TICKETS / "train.jsonl", "--model", copy, "--learning-rate", 1e30
    )
    assert outcome.failed(3, "diverged")
    assert files_in(copy) == files_in(model)


def test_mistakes_are_refused_before_the_work(cli, tmp_path):
    def train(*flags):
        return cli("train", "--input", TICKETS / "train.jsonl", "--model", tmp_path / "m", *flags)

    assert cli("train", "--input", TICKETS / "new.jsonl", "--model", tmp_path / "m").failed(
        3, "no document is labelled"
    )
    assert train("--language", "klingon").failed(2, "unknown language")
    assert train("--label-names", write_lines(tmp_path / "names.json", [[["a"]]])).failed(
        3, "JSON object"
    )
    assert train("--model", tmp_path).failed(2, "not a model folder")
    assert train("--dry-run", "--model", tmp_path / "dry").code == 0
    assert not (tmp_path / "dry").exists()


def test_update_writes_a_new_version_and_keeps_the_old_for_running_jobs(cli, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "m")
    pinned = versions.current(str(copy))
    new = [
        *TEST,
        *({"id": n, "text": f"voucher {n} lapsed", "labels": ["vouchers"]} for n in range(9)),
    ]
    result = cli(
        "update", "--model", copy, "--input", write_lines(tmp_path / "a.jsonl", new), "--json"
    ).json
    assert result["fingerprint"] != pinned.fingerprint
    assert list(versions.load(pinned).labels) == sorted(NAMES)
    assert_same_scores(copy, Annotator.load(model).partial_fit(texts(new), labels(new)), new)
