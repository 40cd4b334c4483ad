"""`evaluate --against`, and the bootstrap beneath it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from ssokse import Annotator
from ssokse.evaluation import bootstrap
from ssokse.evaluation.evaluator import Evaluator
from ssokse.inference.scoring import Scorer
from ssokse.options import Rule
from ssokse.store.writer import writing

from .helpers import TEST, TICKETS, labels, texts, write_lines

LISTS = pa.list_(pa.string())


@pytest.fixture(scope="module")
def muddled(annotator, tmp_path_factory):
    """The example model, with two labels swapped."""
    model, swap = annotator.model_, {"billing": "delivery", "delivery": "billing"}
    ids = tuple(swap.get(label, label) for label in model.labels)
    folder = tmp_path_factory.mktemp("muddled")
    with writing(str(folder)) as writer:
        writer.save(replace(model, labels=replace(model.labels, ids=ids)))
    return folder


@pytest.fixture
def against(cli):
    def run(candidate, baseline, *flags):
        paths = "--model", candidate, "--against", baseline, "--input", TICKETS / "test.jsonl"
        return cli("evaluate", *paths, *flags)

    return run


def test_a_model_is_no_worse_than_itself(against, model):
    found = against(model, model, "--json").json["against"]
    assert {
        (each["difference"], each["low"], each["high"]) for each in found["differences"].values()
    } == {(0, 0, 0)}
    assert found["labels_gained"] == found["labels_lost"] == found["changed_documents"] == []


def test_a_better_candidate_passes_and_its_changes_are_listed(against, annotator, model, muddled):
    result = against(model, muddled, "--json").json
    found = result["against"]
    for name, each in found["differences"].items():
        assert 0 < each["low"] < each["difference"] < each["high"]
        assert each["candidate"] == pytest.approx(result[name])
    assert {each["label"] for each in found["labels_gained"]} == {"billing", "delivery"}
    now, before = annotator.predict(texts(TEST)), Annotator.load(muddled).predict(texts(TEST))
    assert {
        each["id"]: (each["added"], each["removed"]) for each in found["changed_documents"]
    } == {
        record["id"]: (sorted({*new} - {*old}), sorted({*old} - {*new}))
        for record, new, old in zip(TEST, now, before, strict=True)
        if {*new} != {*old}
    }


def test_a_worse_candidate_fails_and_the_report_shows_why(against, model, muddled, tmp_path):
    outcome = against(muddled, model, "--report", tmp_path / "r.html")
    assert outcome.failed(4, "micro f1", "worse than that of --against")
    assert "Labels that lost most F1: " in outcome.out
    assert '<td class="worse">' in (tmp_path / "r.html").read_text()


def test_a_loss_on_one_document_is_within_chance(cli, annotator, model, muddled, tmp_path):
    swapped = {"billing", "delivery"}
    given = annotator.predict(texts(TEST))
    same = [r for r, each in zip(TEST, given, strict=True) if not swapped & {*each, *r["labels"]}]
    one = next(r for r, each in zip(TEST, given, strict=True) if each == r["labels"] == ["billing"])
    path = write_lines(tmp_path / "a.jsonl", [one, *same])
    result = cli("evaluate", "--model", muddled, "--against", model, "--input", path, "--json").json
    found = result["against"]["differences"]["micro_f1"]
    assert found["difference"] < 0
    assert found["verdict"] == "within chance"


@pytest.mark.parametrize("relabelled_is_candidate", [True, False])
def test_a_model_from_before_a_rename_is_read_in_the_new_labels(
    against, annotator, model, tmp_path, relabelled_is_candidate
):
    old, change = annotator.model_.labels, {"billing": "payments"}
    ids = tuple(change.get(label, label) for label in old)
    new = replace(old, ids=ids, names={}, changes=old.changes.then(change))
    with writing(str(tmp_path / "m")) as writer:
        writer.save(replace(annotator.model_, labels=new))
    pair = (tmp_path / "m", model) if relabelled_is_candidate else (model, tmp_path / "m")
    result = against(*pair, "--json").json
    assert "payments" in [row["label"] for row in result["labels"]]
    assert result["unseen_labels"] == result["against"]["changed_documents"] == []


def test_merged_labels_score_as_their_best_part_and_retired_ones_go(annotator):
    evaluator = Evaluator(Scorer(annotator.model_), Rule(), {"billing": "account", "app": None})
    said = {"labels": pa.array([[]] * len(TEST), LISTS), "not_labels": pa.nulls(len(TEST), LISTS)}
    evaluator.add(pa.array(texts(TEST)), pa.record_batch(said))
    outcomes = evaluator.result().outcomes
    scores = dict(zip(annotator.classes_, annotator.predict_proba(texts(TEST)).T, strict=True))
    scores["account"] = np.maximum(scores["account"], scores.pop("billing"))
    del scores["app"]
    assert outcomes.labels == list(scores)
    np.testing.assert_allclose(outcomes.ranked_scores.T, list(scores.values()))


def test_weighted_figures_equal_scikit_learns_on_the_resampled_documents(annotator):
    evaluator = Evaluator(Scorer(annotator.model_), Rule())
    said = {"labels": pa.array(labels(TEST), LISTS), "not_labels": pa.nulls(len(TEST), LISTS)}
    evaluator.add(pa.array(texts(TEST)), pa.record_batch(said))
    outcomes = evaluator.result().outcomes
    binarise = MultiLabelBinarizer(classes=annotator.classes_).fit_transform
    truth, given = binarise(labels(TEST)), binarise(annotator.predict(texts(TEST)))
    scores = annotator.predict_proba(texts(TEST))

    for weights in next(bootstrap.resamples(len(TEST), len(outcomes.labels)))[:5]:
        drawn = np.repeat(np.arange(len(TEST)), weights.astype(int))
        assert len(drawn) == len(TEST)
        expected = [
            metrics.f1_score(truth[drawn], given[drawn], average="micro"),
            metrics.f1_score(truth[drawn], given[drawn], average="macro"),
            metrics.average_precision_score(truth[drawn], scores[drawn], average="micro"),
        ]
        figures = [
            bootstrap.micro_f1(outcomes),
            bootstrap.macro_f1(outcomes),
            bootstrap.micro_average_precision(outcomes, outcomes.ranked_rows),
        ]
        assert [figure(weights[None])[0] for figure in figures] == pytest.approx(expected)
