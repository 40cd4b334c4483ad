"""Corrections, labels that come late, and labels that are renamed, merged or retired."""

import copy
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from ssokse import Annotator, DataError
from ssokse.text.terms import Kind
from ssokse.training.relabel import relabel

from .helpers import NAMES, ROOT, TEST, TRAIN, labels, texts, topics, write_lines

QUICK = {"language": "none", "budget": 100, "rank": 20, "lambda3": 0.2, "steps": 40, "folds": 2}
QUICK["without"] = ["term-weights", "pairs", "subwords"]
EVERY_TERM = {"min_df": 2, "without": ["term-weights"]}
RARE = "w1x1 w1x2 w2x1 zanzibar"  # Its last word is too rare for the first vocabulary.
LONG = " ".join(texts(topics(400, labelled=0, seed=5)))
OLD = [
    *topics(600, labelled=300),
    {"text": RARE, "labels": ["t1", "t3"]},
    {"text": LONG, "labels": ["t4"]},
]
HELD_OUT = topics(800, labelled=800, seed=99)


def fitted(records, **settings):
    return Annotator(**QUICK | settings).fit(texts(records), labels(records))


@pytest.fixture(scope="module")
def _trained():
    return fitted(OLD, **EVERY_TERM)


@pytest.fixture
def old(_trained):
    return copy.copy(_trained)


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture
def change(cli, folder, saved):
    def run(changes, *flags):
        text = changes if isinstance(changes, str) else json.dumps(changes)
        file = saved("changes.json", text)
        return cli("relabel", "--json", "--model", folder, "--changes", file, *flags)

    return run


def rows_like(annotator, words):
    """What the model's rows of so many words say."""
    rows = annotator.model_.labelled.to_pylist()
    is_word = annotator.model_.space.kinds == Kind.STEM
    sizes = (int(is_word[row["terms"]] @ row["counts"]) + row["unknown"] for row in rows)
    sized = [row for row, size in zip(rows, sizes, strict=True) if size in words]
    return [(row["labels"], row["not_labels"]) for row in sized]


def test_a_correction_replaces_and_a_partial_one_amends(old):
    before = old.predict_proba([RARE])[0]
    after = old.partial_fit([RARE.upper()], [["t1", "t5"]]).predict_proba([RARE])[0]
    assert after[3] < before[3] / 2 and after[5] > 2 * before[5]
    assert old.model_.training.labelled == 302
    assert rows_like(old, range(10)) == [(["t1", "t5"], None)]
    old.partial_fit([RARE], [{"t5": False, "t2": True}])
    assert rows_like(old, range(10)) == [(["t1", "t2"], None)]


def test_the_same_documents_twice_change_nothing(old):
    new = [*topics(80, labelled=20, seed=1), {"text": RARE, "labels": {"t3": False}}]
    new += [{"text": "volcano lava", "labels": said} for said in (["z"], {"t1": True})]
    once = old.partial_fit(texts(new), labels(new)).model_
    for again in new[::-1], OLD[:300]:
        old.partial_fit(texts(again), labels(again))
        assert old.model_.weights is once.weights
        assert old.model_.training == once.training


def test_a_text_cut_to_fit_a_cell_corrects_the_whole_one(old):
    whole = range(len(LONG.split()), 10**6)
    assert rows_like(old, whole) == [(["t4"], None)]
    old.partial_fit([LONG[:32_000]], [["t6"]])
    assert rows_like(old, whole) == rows_like(old, range(1000, 10**6)) == [(["t6"], None)]


def test_rows_of_format_1_are_corrected_too():
    annotator = Annotator.load(ROOT / "tests" / "stored" / "format-1" / "models" / "linear")
    count = annotator.model_.training.labelled
    text = next(record["text"] for record in TRAIN if record.get("labels"))
    annotator.partial_fit([text], [sorted(NAMES)])
    assert annotator.model_.training.labelled == count
    assert sorted(NAMES) in annotator.model_.labelled["labels"].to_pylist()


def without(label, records):
    return [
        r | {"labels": r["labels"] and [each for each in r["labels"] if each != label]}
        for r in records
    ]


@pytest.fixture(scope="module")
def before_t0():
    return fitted(without("t0", topics(900, labelled=900)))


@pytest.mark.parametrize("only_examples", [False, True])
def test_a_late_label_is_not_absent_from_the_old_documents(before_t0, only_examples):
    new = topics(200, labelled=200, seed=1)
    new = [record for record in new if "t0" in record["labels"] or not only_examples]
    updated = copy.copy(before_t0).partial_fit(texts(new), labels(new))
    truth = ["t0" in each for each in labels(HELD_OUT)]
    given = ["t0" in each for each in updated.predict(texts(HELD_OUT))]
    precision, recall, *_ = precision_recall_fscore_support(truth, given, average="binary")
    assert min(precision, recall) > 0.55


def test_a_rename_changes_no_score_and_old_files_still_read(cli, change, folder, model, tmp_path):
    assert change({"billing": "payments"}).code == 0
    before, renamed = Annotator.load(model), Annotator.load(folder)
    np.testing.assert_array_equal(*(each.predict_proba(texts(TEST)) for each in (before, renamed)))
    assert not change({"billing": "payments", "app": None}).json["refitted"]
    after = Annotator.load(folder)
    kept = before.classes_ != "app"
    assert after.classes_.tolist() == [
        x.replace("billing", "payments") for x in before.classes_[kept]
    ]
    np.testing.assert_allclose(
        after.predict_proba(texts(TEST)), before.predict_proba(texts(TEST))[:, kept], atol=1e-4
    )
    rewritten = [
        [label.replace("billing", "payments") for label in each if label != "app"]
        for each in labels(TEST)
    ]
    assert after.score(texts(TEST), labels(TEST)) == after.score(texts(TEST), rewritten)

    fingerprint = change({"billing": "payments", "app": None}).json["fingerprint"]
    export = write_lines(tmp_path / "old.jsonl", TRAIN)
    names = tmp_path / "names.json"
    names.write_text(json.dumps(NAMES))
    flags = "--json", "--model", folder, "--input", export, "--label-names", names
    assert cli("update", *flags).json["fingerprint"] == fingerprint
    assert cli("train", *flags, "--steps", 40, "--lambda3", 0.2, "--folds", 1).code == 0
    retrained = Annotator.load(folder).model_.labels
    assert set(retrained) == set(after.classes_)
    assert retrained.changes.former() == {"billing": "payments", "app": None}


def test_a_merge_is_as_good_as_retraining(old):
    merged = relabel(old.model_, {"t1": "t2", "t3": "t2"})
    now = lambda each: each and sorted({"t2" if x in ("t1", "t3") else x for x in each})  # noqa: E731
    retrained = fitted([r | {"labels": now(r["labels"])} for r in OLD], **EVERY_TERM)
    truth = ["t2" in now(each) for each in labels(HELD_OUT)]
    ours, theirs = (
        average_precision_score(truth, each.predict_proba(texts(HELD_OUT))[:, 1])
        for each in (old._use(merged), retrained)
    )
    assert old.classes_.tolist() == retrained.classes_.tolist()
    assert ours > theirs - 0.01


def test_denying_one_part_does_not_deny_a_merged_label(old):
    said = [{"t1": False}, {"t1": False, "t2": False}, {"t1": False, "t2": True}]
    old.partial_fit(["w1x1 " * n for n in (1, 2, 3)], said)
    old._use(relabel(old.model_, {"t1": "t2"}))
    assert [rows_like(old, [n]) for n in (1, 2, 3)] == [[([], [])], [([], ["t2"])], [(["t2"], [])]]


def test_a_model_of_one_label_each_can_lose_and_gain_labels():
    records, unseen = (
        [record for record in each if len(record["labels"]) == 1]
        for each in (topics(900, labelled=900), HELD_OUT)
    )
    annotator = fitted([record for record in records[:250] if record["labels"] != ["t0"]])
    annotator.partial_fit(texts(records[250:]), labels(records[250:]))
    annotator._use(relabel(annotator.model_, {"t1": "t2", "t3": None}))
    given = annotator.predict(texts(unseen))
    assert {len(each) for each in given} == {0, 1}
    for label, now in ("t0", ["t0"]), ("t1", ["t2"]), ("t3", []):
        found = [x == now for x, was in zip(given, labels(unseen), strict=True) if was == [label]]
        assert np.mean(found) > 0.5, label


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"biling": "x"}, "the nearest is 'billing'"),
        ({"app": "billing", "billing": "app"}, "itself changed"),
        (dict.fromkeys(NAMES), "retire every label"),
        ({"app": ""}, "null to retire"),
        ({"app": ["a", "b"]}, "give one label"),
        ('{"app": "a", "app": "b"}', "two ways"),
        ('[["app", "a"]]', "must be a JSON object"),
        ("app,a", "cannot read"),
    ],
)
def test_unclear_changes_are_refused(change, changes, phrase):
    assert change(changes).failed(3, phrase)


def test_a_former_label_is_reused_only_on_request(annotator):
    model = relabel(annotator.model_, {"billing": "payments", "app": None})
    with pytest.raises(DataError, match="'billing' is a former label"):
        relabel(model, {"returns": "billing"})
    with pytest.raises(DataError, match="it became 'payments'"):
        relabel(model, {"billing": "money"})
    back = relabel(model, {"payments": "billing"})
    assert back.labels.changes.former() == {"payments": "billing", "app": None}
    assert relabel(back, {"payments": "payments", "app": "app"}).labels.changes.former() == {}
