"""Label modes, honest held-out figures, and labels that are not what they seem."""

import random

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from ssokse import Annotator
from ssokse.model.decisions import CUTS, Decisions, LabelMode
from ssokse.options import Rule
from ssokse.training import positives
from ssokse.training.near_copies import group_near_copies

from .helpers import TEST, TRAIN, labels, texts, topics, write_lines

QUICK = {"lambda3": 0.25, "steps": 40, "budget": 200, "rank": 50}
QUICK_FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]
LABELLED = [record for record in TRAIN if "labels" in record]


def fitted(records, **settings):
    return Annotator(**QUICK | settings).fit(texts(records), labels(records))


@pytest.fixture
def train(cli, tmp_path):
    def run(records, *flags):
        path = write_lines(tmp_path / "train.jsonl", records)
        return cli("train", "--input", path, "--model", tmp_path / "m", *QUICK_FLAGS, *flags)

    return run


def test_the_summary_gives_the_mode_the_quality_and_the_scarce_labels(train, tmp_path):
    records = [record for record in TRAIN if len(record.get("labels", "?")) == 1]
    records.append({"text": "Do you sell gift vouchers?", "labels": ["gifts"]})
    said = train(records).out
    assert "A document gets one label;" in said
    assert "held-out documents: F1 0." in said
    assert "Under 5 examples for 1 label: gifts (1)." in said
    assert max(map(len, Annotator.load(tmp_path / "m").predict(texts(TEST)))) == 1


def test_the_best_label_is_given_though_only_a_rival_passes_its_own_threshold():
    thresholds = np.array([0.6, 0.3])
    decisions = Decisions(LabelMode.EXACTLY_ONE, 1, 0, 0.5, thresholds, 0, np.zeros(len(CUTS)))
    assert decisions.choose(np.array([[0.55, 0.45]]), Rule()).tolist() == [[True, False]]


def test_near_copies_do_not_flatter_the_held_out_figures():
    copies = [
        {"text": f"{record['text']} Ref {1000 * n + number}", "labels": record["labels"]}
        for number, record in enumerate(LABELLED)
        for n in range(1, 5)
    ]
    unlabelled = [record for record in TRAIN if "labels" not in record]
    once, copied = (fitted(each + unlabelled).model_.training for each in (LABELLED, copies))
    assert copied.held_out.average_precision < once.held_out.average_precision + 0.05 < 0.9


def test_copies_are_grouped_and_a_chain_of_small_changes_is_not():
    rng = np.random.default_rng(0)
    originals = [rng.choice(2000, 20, replace=False) for _ in range(300)]
    edited = [np.append(terms[2:], rng.choice(2000, 2)) for terms in originals]
    chain = [np.arange(start, start + 10) for start in range(2000, 2200)]
    rows = np.zeros((800, 2300), np.float32)
    for row, terms in zip(rows, originals + edited + chain, strict=True):
        row[terms] = 1
    groups = group_near_copies(csr_array(rows), np.arange(800))
    assert len(set(groups[:300])) == 300
    assert (groups[:300] == groups[300:600]).all()
    assert np.bincount(groups[600:]).max() < 20


def test_a_model_of_shuffled_labels_does_not_replace_a_working_one(cli, train, tmp_path):
    shuffled = random.Random(0).sample(labels(LABELLED), len(LABELLED))
    noise = [record | {"labels": each} for record, each in zip(LABELLED, shuffled, strict=True)]
    first = train(noise)
    assert first.code == 0 and "no better than chance" in first.out  # There is nothing to lose.
    working = train(TRAIN, "--json").json["fingerprint"]
    assert train(noise).failed(4, "no better than base rates")
    listed = cli("versions", "--model", tmp_path / "m", "--json").json["versions"]
    assert [each["fingerprint"] for each in listed if each["current"]] == [working]


def test_positive_examples_alone_are_learnt_against_the_unlabelled():
    examples = [r | {"labels": ["t0"]} for r in topics(900, 900, seed=1) if "t0" in r["labels"]]
    pool, test = topics(1500, 0), topics(1500, 1500, seed=2)
    truth = np.array(["t0" in record["labels"] for record in test])
    negatives = [record | {"labels": []} for record in pool[:1000]]
    assumed = fitted(examples + negatives + pool[1000:], lambda3=1.0)
    # A label that is only named must not turn the task into a choice between two.
    annotator = fitted(examples + pool, lambda3=1.0, label_names={"t0": "", "t1": ""})
    ours, theirs = (
        roc_auc_score(truth, each.predict_proba(texts(test))[:, 0]) for each in (annotator, assumed)
    )
    assert ours > theirs - 0.01
    assert annotator.model_.training.labelled == len(examples)
    for _ in range(2):
        tagged = np.mean(["t0" in given for given in annotator.predict(texts(test))])
        assert 1 / 1.25 < tagged / truth.mean() < 1.25
        more = [r["text"] for r in topics(400, 400, seed=4) if "t0" in r["labels"]]
        annotator.partial_fit(more, [["t0"]] * len(more))


@pytest.mark.parametrize("gap", [1.0, 2.0, 4.0])
def test_the_share_of_a_label_is_found_even_if_it_overlaps_the_rest(gap):
    draw = np.random.default_rng(0).normal
    pool = np.concatenate([draw(gap, size=600), draw(size=2400)])
    assert 1 / 1.5 < positives._share(draw(gap, size=300), pool) / 0.2 < 1.5


def test_positive_examples_with_nothing_else_are_refused(train):
    examples = [record | {"labels": ["billing"]} for record in LABELLED[:20]]
    assert train(examples).failed(3, "every document is an example of 'billing'", "unlabelled")


def test_empty_lists_that_look_labelled_stop_training_until_a_flag_explains_them(
    cli, train, tmp_path
):
    exported = [{"labels": []} | record for record in TRAIN]
    assert train(exported).failed(3, "cannot be told", "--empty-labels")
    flags = "--input", tmp_path / "train.jsonl", "--empty-labels=none", "--output", tmp_path / "p"
    assert cli("prepare", *flags).code == 0
    flags = "--prepared", tmp_path / "p", "--model", tmp_path / "other", "--json", *QUICK_FLAGS
    assert cli("train", *flags).json["counts"]["labelled"] == 320
    assert train(exported, "--empty-labels=unlabelled", "--json").json["counts"]["labelled"] < 100


def test_empty_lists_that_are_true_negatives_raise_no_question(train):
    records = [r | {"labels": sorted({"t0", "t1"} & {*r["labels"]})} for r in topics(400, 400)]
    assert train(records).code == 0
