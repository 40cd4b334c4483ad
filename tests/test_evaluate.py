from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from ssokse import Annotator

from .helpers import ROOT, TEST, TICKETS, TRAIN, labels, texts, write_lines


@pytest.fixture
def evaluate(cli, model, tmp_path):
    def run(records, *flags):
        return cli(
            "evaluate",
            "--model",
            model,
            "--input",
            write_lines(tmp_path / "a.jsonl", records),
            *flags,
        )

    return run


def test_the_figures_are_scikit_learns_and_an_unseen_label_is_missed(evaluate, annotator):
    records = [TEST[0] | {"labels": ["unseen", *TEST[0]["labels"]]}, *TEST[1:]]
    result = evaluate([*records, {"text": "unlabelled"}], "--json").json
    binarise = MultiLabelBinarizer(classes=[*annotator.classes_, "unseen"]).fit_transform
    truth, given = binarise(labels(records)), binarise(annotator.predict(texts(TEST)))
    scores = np.pad(annotator.predict_proba(texts(TEST)), ((0, 0), (0, 1)))
    for average in "micro", "macro":
        assert result[f"{average}_auc"] == pytest.approx(
            metrics.roc_auc_score(truth, scores, average=average)
        )
        assert result[f"{average}_average_precision"] == pytest.approx(
            metrics.average_precision_score(truth, scores, average=average)
        )
        assert result[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(truth, given, average=average)
        )
    assert result["precision_at_3"] == pytest.approx(
        np.take_along_axis(truth, np.argsort(-scores)[:, :3], 1).mean()
    )
    assert (result["unseen_labels"], result["unlabelled_documents"]) == (["unseen"], 1)
    assert (
        result["labels"][-1] | {"label": "unseen", "support": 1, "recall": 0}
        == result["labels"][-1]
    )
    assert "counted as missed (1): unseen" in evaluate(records).out


def test_a_label_that_was_not_checked_is_not_a_mistake(evaluate):
    records = [record | {"not_labels": []} for record in TEST]
    assert evaluate(records, "--json", "--threshold", 0).json["micro_precision"] == 1


def test_gates(evaluate):
    assert evaluate(TEST, "--min-f1", 0.5, "--min-auc", 0.5).code == 0
    outcome = evaluate(TEST, "--min-f1", 0.999)
    assert outcome.failed(4, "micro f1", "--min-f1")
    assert "micro auc" in outcome.out
    assert evaluate([TEST[0] | {"labels": []}], "--min-auc", 0.1).failed(4, "undefined")
    assert evaluate([{"text": "a"}]).failed(3, "no document is labelled")


def test_no_gate_passes_without_negatives(evaluate):
    positives = [record for record in TEST if record["labels"] == ["delivery"]]
    assert evaluate(positives, "--min-f1", 0.1).failed(4, "no negative example")
    assert "no negative example" in evaluate(positives).err
    assert evaluate([*positives, {"text": "hello", "labels": []}], "--min-f1", 0.1).code == 0


def test_documents_that_were_trained_on_are_left_out_and_counted(evaluate):
    copies = [r | {"id": f"copy {r['id']}", "text": f" {r['text'].upper()}"} for r in TRAIN]
    mixed, clean = evaluate([*copies, *TEST], "--json").json, evaluate(TEST, "--json").json
    assert (mixed["trained_on_documents"], mixed["documents"]) == (90, len(TEST))
    assert mixed["labels"] == clean["labels"]
    assert evaluate(TRAIN).failed(3, "was trained on", "--include-trained")
    assert evaluate(TRAIN, "--include-trained", "--json").json["documents"] == 90


def test_a_model_of_format_1_knows_its_documents_by_their_term_counts(evaluate):
    stored = ROOT / "tests/stored/format-1/model"
    # Of this ticket its 150 terms hold only "?", so it looks just like one that was trained on.
    unseen = [record for record in TEST if "journalist" not in record["text"]]
    result = evaluate([*TRAIN, *unseen], "--model", stored, "--json").json
    assert (result["trained_on_documents"], result["documents"]) == (90, len(TEST) - 1)


def test_the_ranked_sample_does_not_depend_on_the_order_of_the_input(evaluate, monkeypatch):
    monkeypatch.setattr("ssokse.evaluation.sample.RANKED_CELLS", 6 * 20)
    by_label = sorted(TEST, key=lambda record: record["labels"])
    forward, backward = (evaluate(each, "--json").json for each in (by_label, by_label[::-1]))
    assert (forward["ranked_documents"], forward["documents"]) == (20, len(TEST))
    assert forward["macro_auc"] == pytest.approx(backward["macro_auc"])
    assert forward["micro_average_precision"] == pytest.approx(backward["micro_average_precision"])


def test_calibration_leaves_out_the_scores_that_decide_nothing(evaluate, annotator):
    binarise = MultiLabelBinarizer(classes=annotator.classes_).fit_transform
    scores = annotator.predict_proba(texts(TEST))
    counted = (scores >= 0.1) | (binarise(annotator.predict(texts(TEST))) > 0)
    truth, scores = binarise(labels(TEST))[counted], scores[counted]
    bins = np.minimum(scores * 10, 9).astype(int)
    gaps = [abs((truth - scores)[bins == each].sum()) for each in range(10)]
    result = evaluate(TEST, "--json").json
    assert result["calibration_error"] == pytest.approx(sum(gaps) / len(scores), abs=1e-5)
    assert sum(each["pairs"] for each in result["calibration"]) == len(scores) < counted.size / 2


def test_a_single_label_model_gets_accuracy_and_its_confusions(evaluate, tmp_path):
    def with_one_label(records):
        return [record for record in records if len(record.get("labels", ())) == 1]

    train, test = with_one_label(TRAIN), with_one_label(TEST)
    single = Annotator(steps=10, lambda3=1.0).fit(texts(train), labels(train))
    single.save(tmp_path / "single")
    test[:4] = [record | {"labels": ["app"]} for record in test[:4]]  # So that some are wrong.
    pairs = [
        (record["labels"][0], next(iter(given), None))
        for record, given in zip(test, single.predict(texts(test)), strict=True)
    ]
    wrong = Counter(pair for pair in pairs if pair[0] != pair[1])
    flags = "--model", tmp_path / "single"
    result = evaluate(test, *flags, "--json").json
    assert result["accuracy"] == pytest.approx(1 - wrong.total() / len(test))
    assert result["confusions"][0]["documents"] == max(wrong.values())
    assert all(
        wrong[row["label"], row["given"]] == row["documents"] for row in result["confusions"]
    )
    outcome = evaluate(test, *flags, "--min-accuracy", 0.99, "--report", tmp_path / "r.html")
    assert outcome.failed(4, "accuracy is")
    assert "most confused" in outcome.out
    assert "Most confused" in (tmp_path / "r.html").read_text()
    assert evaluate(TEST, "--min-accuracy", 0.5).failed(2, "single-label")


def test_the_report_stands_alone_and_text_stays_text(evaluate, tmp_path):
    markup = '<script>alert(1)</script><img src="x">{{ 7*7 }}'
    record = {"id": markup, "text": f"{markup} my parcel never arrived", "labels": [markup, "app"]}
    assert evaluate([record, *TEST], "--report", tmp_path / "r.html").code == 0
    tags, words = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), words.append
    parser.feed((tmp_path / "r.html").read_text())
    sources = [
        dict(attributes).get("src", "")
        for tag, attributes in tags
        if tag in ("img", "script", "link")
    ]
    assert [source[:19] for source in sources] == ["data:image/svg+xml;"] * 3
    assert sum(markup in each for each in words) >= 4


def test_inspect_describes_a_model_and_a_corpus(cli, model, tmp_path):
    flags = (
        "--model",
        model,
        "--input",
        TICKETS / "train.jsonl",
        write_lines(tmp_path / "a.jsonl", [{"text": 1}]),
    )
    result = cli("inspect", *flags, "--json").json
    assert [result["corpus"][name] for name in ("documents", "labelled", "rejected")] == [
        320,
        90,
        1,
    ]
    words = {row["label"]: row["top_words"] for row in result["model"]["per_label"]}
    assert "parcel" in words["delivery"]
    assert "password" in words["account"]
    assert "charge" in words["billing"]  # Its stem is "charg".
    assert "must be text" in cli("inspect", *flags).out
