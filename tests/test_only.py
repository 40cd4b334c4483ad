"""`annotate --only` and `--share` write a part of the corpus, and account for the rest."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from beam_pipeline import share
from ssokse.inference.share import UNSCORED, ScoreCounts

from .helpers import (
    TICKETS,
    assert_tidy,
    documents,
    manifest,
    published,
    read_lines,
    texts,
    write_lines,
)
from .test_docs import blocks


@pytest.fixture
def corpus(tmp_path):
    return write_lines(tmp_path / "in" / "a.jsonl", [*documents(999), {"id": "blank", "text": ""}])


def scores_of(annotator, records, label="billing"):
    return annotator.predict_proba(texts(records))[:, list(annotator.classes_).index(label)]


def test_only_the_documents_with_the_label_are_written(annotate, corpus, output):
    annotate(corpus, "--keep-field", "text")
    everything = published(output)
    wanted = [each for each in everything if "billing" in [x["label"] for x in each["labels"]]]
    result = annotate(corpus, "--only", "billing", "--keep-field", "text", "--incremental").json
    assert published(output) == wanted
    assert result["counts"]["read"] == result["counts"]["annotated"] == 1000
    assert 0 < result["only"]["written"] == len(wanted) == 1000 - result["only"]["left_out"]


def test_a_share_is_the_best_scored_and_reruns_keep_its_threshold(
    annotate, annotator, corpus, output
):
    flags = corpus.parent, "--only", "billing", "--share", 0.1, "--incremental"
    result = annotate(*flags).json
    assert result["counters"]["Score/annotated"] == 1000  # One pass.
    threshold, records = manifest(output)["only"]["threshold"], read_lines(corpus)
    passed = scores_of(annotator, records) >= threshold
    assert [each["id"] for each in published(output)] == [
        each["id"] for each, kept in zip(records, passed, strict=True) if kept
    ]
    assert 90 <= passed.sum() <= 110
    assert all("billing" in [x["label"] for x in each["labels"]] for each in published(output))
    assert_tidy(output)

    write_lines(corpus.with_name("b.jsonl"), [{"id": n, "text": "app crash"} for n in range(500)])
    again = annotate(*flags).json
    assert (again["counts"]["skipped"], again["only"]["threshold"]) == (1000, threshold)
    assert again["only"]["written"] + again["only"]["left_out"] == 1500
    assert any("not 10.00%" in warning for warning in again["warnings"])


@pytest.mark.parametrize("wanted", [0.05, 0.8])
def test_a_share_holds_where_the_sample_misleads(
    annotate, annotator, output, tmp_path, monkeypatch, wanted
):
    monkeypatch.setattr(share, "_SAMPLE_HITS", 10)
    records = documents(1000)
    ordered = [records[n] for n in np.argsort(-scores_of(annotator, records))]
    path = write_lines(tmp_path / "sorted.jsonl", ordered)
    assert annotate(path, "--only", "billing", "--share", wanted).code == 0
    assert len(published(output)) == pytest.approx(1000 * wanted, rel=0.1)
    assert_tidy(output)


def test_the_histogram_gives_the_share_that_sorting_would():
    rng = np.random.default_rng(0)
    for spread in 0.1, 3, 6:
        scores = (1 / (1 + np.exp(rng.normal(0, spread, 20_000)))).astype(np.float32).astype(float)
        scores[:1000] = UNSCORED
        counts = ScoreCounts()
        counts.add(scores)
        for wanted in 0.01, 0.1, 0.9:
            threshold = counts.threshold_for(wanted)
            assert counts.share_from(threshold) == np.mean(scores >= threshold)
            assert np.mean(scores >= threshold) == pytest.approx(wanted, rel=0.02)


def test_mistakes_are_refused(annotate, corpus):
    assert annotate(corpus, "--only", "biling").failed(2, "not one of the model's labels")
    assert annotate(corpus, "--share", 0.1).failed(2, "needs --only")
    assert annotate(corpus, "--only", "app", "--share", 0.1, "--top-k", 1).failed(2, "--top-k")


def test_the_recipes(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(TICKETS, tmp_path / "tickets"))
    shutil.copytree(model, "model")  # In place of the page's `train`.
    script = "".join(blocks("docs/recipes.md", "sh")).replace("\\\n", "")
    for line in script.splitlines():
        if line.startswith("ssokse annotate --model model "):  # The others need their own training.
            assert cli(*shlex.split(line)[1:]).code == 0
    assert 0 < len(published(Path("billing"))) < 24
    assert len(published(Path("best"))) == 32
    assert all("text" in record for record in published(Path("best")))
