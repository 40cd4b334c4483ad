"""Text that is unlike the training corpus gets no label, and unknown words weaken a score."""

import random

import numpy as np
import pytest

from ssokse import Annotator

from .helpers import TEST, labels, manifest, published, texts, topics, write_lines

QUICK = {"language": "none", "budget": 150, "rank": 20, "lambda3": 0.2, "steps": 40, "folds": 1}
OWN = topics(3000, labelled=3000, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    records, folder = topics(2000, labelled=300), tmp_path_factory.mktemp("topics")
    Annotator(**QUICK).fit(texts(records), labels(records)).save(folder)
    return folder


def strays(count):
    """One known and telling word, among many that the corpus has never had."""
    number = random.Random(0).randrange
    return [
        {"id": f"s{n}", "text": "w1x1 " + " ".join(f"other{number(999)}" for _ in range(12))}
        for n in range(count)
    ]


@pytest.mark.parametrize("rule", [[], ["--top-k", 2], ["--threshold", 0], ["--only", "t1"]])
def test_strays_get_no_label_under_any_rule(annotate, folder, output, tmp_path, rule):
    source = write_lines(tmp_path / "a.jsonl", OWN + strays(160))
    result = annotate(source, "--model", folder, *rule).json
    assert not any(r["labels"] for r in published(output) if r["id"].startswith("s"))
    assert 160 <= manifest(output)["statistics"]["statuses"]["unfamiliar"] <= 160 + 0.02 * len(OWN)
    assert any("unfamiliar" in warning for warning in result["warnings"])


def test_the_corpus_itself_raises_no_warning_and_users_can_opt_out(
    annotate, folder, output, tmp_path
):
    assert (
        annotate(write_lines(tmp_path / "a.jsonl", OWN), "--model", folder).json["warnings"] == []
    )
    source = write_lines(tmp_path / "a.jsonl", strays(5))
    annotate(source, "--model", folder, "--top-k", 1, "--tag-unfamiliar")
    assert [(r["status"], r["labels"][0]["label"]) for r in published(output)] == [("ok", "t1")] * 5


def test_each_unknown_word_weakens_a_score(annotator):
    padded = [" ".join(["My parcel is late", *["zzqq"] * count]) for count in range(8)]
    scores = annotator.predict_proba(padded)[:, annotator.classes_.tolist().index("delivery")]
    assert (np.diff(scores) < 0).all()
    assert sum(map(bool, annotator.predict(texts(TEST)))) >= 40


def test_a_subject_that_an_update_brings_is_familiar(folder):
    new = [f"volcano lava ash crater{n % 3}" for n in range(30)]
    annotator = Annotator.load(folder)
    assert annotator.predict(["volcano lava ash w1x1"]) == [[]]
    assert annotator.partial_fit(new, [["z"]] * 30).predict(["volcano lava ash"]) == [["z"]]


def test_one_new_word_in_a_corpus_of_templates_is_no_stranger():
    things = [f"item{n % 20}" for n in range(400)]
    X = [f"{thing} {state}" for thing in things for state in ("arrived broken", "invoice missing")]
    annotator = Annotator(**QUICK).fit(X, [["defect"], ["billing"]] * 400)
    assert annotator.predict(["item3 arrived broken zanzibar"]) == [["defect"]]
