"""Each folder under stored/ was written by a release, and must open in every later one.

Never change one. A new format adds a folder. `models/NAME.jsonl` holds what the release answered
for documents that the model `models/NAME` had not seen.
"""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest

from ssokse import Annotator, DataError
from ssokse.model import kernels
from ssokse.settings import ADDITIONS, Settings
from ssokse.store import codec
from ssokse.training import space

from .helpers import TEST, TICKETS, labels, published, read_lines, texts

STORED = Path(__file__).with_name("stored")
RELEASES = sorted(STORED.iterdir())
MODELS = sorted(path.with_suffix("") for path in STORED.glob("*/models/*.jsonl"))


def assert_answers_as_stored(annotator, folder):
    expected = read_lines(folder.with_suffix(".jsonl"))
    documents = [row["document"] for row in expected]
    documents = documents if isinstance(documents[0], str) else np.array(documents)
    scores, embeddings = ([row[key] for row in expected] for key in ("scores", "embedding"))
    np.testing.assert_allclose(annotator.predict_proba(documents), scores, atol=1e-5)
    np.testing.assert_allclose(annotator.transform(documents), embeddings, atol=1e-4)
    assert annotator.predict(documents) == labels(expected)


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_old_models_answer_as_they_did_and_again_in_the_new_format(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(space, "DIRECT_SCALE", 7.0)  # As if a later release had new defaults.
    monkeypatch.setattr(kernels.make_kernel, "__defaults__", (0, 1))
    annotator = Annotator.load(folder)
    assert_answers_as_stored(annotator, folder)
    annotator.save(tmp_path)
    assert_answers_as_stored(Annotator.load(tmp_path), folder)


def test_an_old_model_has_only_the_additions_that_it_was_trained_with():
    settings = Annotator.load(STORED / "format-1/models/without").model_.settings
    on = {"whitening", "refinement", "term-weights", "name-prior", "bias-prior"}
    assert set(filter(settings.uses, ADDITIONS)) == on


def test_turning_an_addition_off_turns_none_on():
    assert not any(map(Settings.of("paper", {"without": ["name-prior"]}).uses, ADDITIONS))


def test_any_missing_array_is_an_error(annotator):
    parts = codec.encode(annotator.model_)
    arrays = dict(np.load(io.BytesIO(parts["arrays.npz"])))
    for name in arrays:
        rest = io.BytesIO()
        np.savez(rest, **{key: value for key, value in arrays.items() if key != name})
        with pytest.raises(DataError, match=f"lacks '{name}'"):
            codec.decode((parts | {"arrays.npz": rest.getvalue()}).get, "model", labelled=False)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_old_model_scores_as_it_did_and_can_be_updated(release):
    annotator = Annotator.load(release / "model")
    expected = [list(record["scores"].values()) for record in published(release / "output")]
    found = annotator.predict_proba(texts(read_lines(TICKETS / "new.jsonl")))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    before = annotator.score(texts(TEST), labels(TEST))
    assert (
        annotator.partial_fit(texts(TEST), labels(TEST)).score(texts(TEST), labels(TEST)) > before
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_old_output_folder_is_carried_on(release, annotate, output):
    shutil.copytree(release / "output", output)
    flags = "--model", release / "model", "--all-scores", "--incremental", "--keep-missing"
    assert annotate(TICKETS / "test.jsonl", *flags).json["counts"]["skipped"] == 24
    assert len(published(output)) == 24 + 48
