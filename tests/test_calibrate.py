"""`ssokse calibrate`, and the review loop's own calibration."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from ssokse import Annotator
from ssokse.corpus.corpus import from_memory
from ssokse.corpus.vectors import LABEL_LIST, Source
from ssokse.inference.scoring import Scorer
from ssokse.model.decisions import LabelMode
from ssokse.options import Rule
from ssokse.training.calibration import fit_decisions
from ssokse.training.held_out import HeldOut
from ssokse.training.shift import with_corpus_precisions

from .helpers import TEST, TRAIN, texts, topics, write_lines
from .test_decisions import QUICK_FLAGS, fitted
from .test_select import rows_of


def about_t0(records):
    return [record | {"labels": sorted({"t0"} & {*record["labels"]})} for record in records]


def precision(annotator, records):
    given = annotator.predict(texts(records))
    return np.mean([x in r["labels"] for r, each in zip(records, given, strict=True) for x in each])


@pytest.fixture
def calibrate(cli, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "m")
    return lambda records, *flags: cli(
        "calibrate",
        "--model",
        folder,
        "--input",
        write_lines(tmp_path / "s.jsonl", records),
        *flags,
    )


def test_a_random_sample_mends_a_model_of_a_skewed_one(cli, tmp_path):
    corpus, test = about_t0(topics(1500, 1500)), about_t0(topics(3000, 3000, seed=2))
    skewed = [r for r in corpus if r["labels"]][:200] + [r for r in corpus if not r["labels"]][:40]
    before = fitted(skewed + topics(500, 0, seed=3))
    before.save(tmp_path / "m")
    sample = write_lines(tmp_path / "s.jsonl", about_t0(topics(1000, 1000, seed=1)) + skewed)
    result = cli("calibrate", "--model", tmp_path / "m", "--input", sample, "--json").json
    assert (result["trained_on_documents"], result["held_out"]["documents"]) == (240, 1000)

    after = Annotator.load(tmp_path / "m")
    assert precision(before.set_params(min_precision=0.8), test) < 0.6
    assert 0.78 < precision(after.set_params(min_precision=0.8), test) < 0.9
    share = np.mean([bool(record["labels"]) for record in test])
    assert after.predict_proba(texts(test)).mean() == pytest.approx(share, abs=0.03)
    np.testing.assert_array_equal(after.model_.weights.head, before.model_.weights.head)

    flags = "--input", write_lines(tmp_path / "t.jsonl", test), "--output", tmp_path / "out"
    assert "in training" not in cli("annotate", "--model", tmp_path / "m", *flags).err


def test_samples_that_cannot_calibrate_are_refused(calibrate):
    assert calibrate(TRAIN).failed(3, "trained on")
    assert calibrate(TEST[:10]).failed(3, "at least 30", "has 10")
    assert calibrate([r | {"labels": ["app"]} for r in TEST]).failed(3, "only positive")
    assert calibrate([{"text": "my parcel"}]).failed(3, "no document is labelled")


def test_a_label_that_the_model_lacks_is_passed_over(calibrate):
    said = calibrate([*TEST, {"text": "My gift voucher was late", "labels": ["gifts"]}]).out
    assert "Passed over 1 label" in said and "F1 0." in said


def test_a_single_label_model_learns_that_some_documents_have_none(cli, tmp_path):
    def single(count, seed):
        return [record for record in topics(count, count, seed) if len(record["labels"]) == 1]

    fitted([r for r in single(400, 0) if r["labels"] != ["t0"]]).save(tmp_path / "m")
    sample = [r | {"labels": sorted({*r["labels"]} - {"t0"})} for r in single(600, 1)]
    flags = "calibrate", "--model", tmp_path / "m", "--json", "--input"
    found = cli(*flags, write_lines(tmp_path / "a.jsonl", sample)).json
    assert found["label_mode"] == "at-most-one"
    several = write_lines(tmp_path / "b.jsonl", topics(100, 100, seed=2))
    assert cli(*flags, several).failed(3, "--label-mode multiple")


def test_a_model_is_measured_on_the_random_part_of_its_sheets(cli, tmp_path):
    answers = {record["id"]: record["labels"] for record in topics(600, 600)}
    corpus, sheet = write_lines(tmp_path / "c.jsonl", topics(600, 0)), tmp_path / "sheet.csv"
    assert cli("select", "--input", corpus, "--count", 200, "--output", sheet).code == 0
    rows = rows_of(sheet)
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"labels": ";".join(answers[row["id"]])} for row in rows)
    flags = "--input", corpus, sheet, "--model", tmp_path / "m", "--json", *QUICK_FLAGS
    trained = cli("train", *flags).json
    assert (trained["counts"]["labelled"], trained["held_out"]["documents"]) == (200, 40)


@pytest.mark.parametrize(("given_rate", "used"), [(0.3, 400), (0.9, 100)])
def test_the_corpus_labels_count_unless_the_random_part_belies_them(given_rate, used):
    sources = np.repeat([Source.CORPUS, Source.RANDOM, Source.PICKED], [300, 100, 400])
    rates = np.where(sources == Source.CORPUS, given_rate, 0.3)
    applies = (np.random.default_rng(0).random(800) < rates)[:, None]
    held_out = HeldOut(LabelMode.MULTIPLE, np.zeros((800, 1)), applies, applies | True, sources)
    assert len(held_out.typical().logits) == used


def test_precision_is_that_of_the_corpus_and_not_of_the_hard_documents():
    records = topics(3000, 3000)
    model = fitted(records[:500]).model_
    scores = Scorer(model).score(Scorer(model).count(pa.array(texts(records[500:])))[0])
    truth = np.array([[x in r["labels"] for x in model.labels] for r in records[500:]])
    hard = np.argsort(scores.logits.max(1))[:1500]
    sources = np.full(len(hard), Source.PICKED)
    held_out = HeldOut(
        LabelMode.MULTIPLE, scores.logits[hard], truth[hard], truth[hard] | True, sources
    )
    unlabelled = pa.nulls(2500, LABEL_LIST)
    corpus = from_memory(
        pa.array(texts(records[500:])),
        (unlabelled,) * 2,
        model.settings,
        model.analyser,
        model.vocabulary,
    )

    def error(decisions):
        return abs(
            truth[decisions.choose(scores.probabilities, Rule(min_precision=0.7))].mean() - 0.7
        )

    model = replace(model, decisions=fit_decisions(held_out))
    scores = scores._replace(probabilities=model.decisions.probabilities(scores.logits))
    assert (
        error(with_corpus_precisions(model, held_out, corpus).decisions)
        < 0.03
        < error(model.decisions)
    )
