"""A model of over 5,000 labels ranks a shortlist, through every command and interface."""

import json
import random
import shutil
import subprocess
import sys

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from scipy.sparse import csr_array, random_array
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

from beam_pipeline import Annotate
from ssokse import Annotator, DataError
from ssokse.evaluation import bootstrap
from ssokse.evaluation.evaluator import Evaluator
from ssokse.inference.scoring import Scorer
from ssokse.native import search
from ssokse.native.sparse import largest_per_row
from ssokse.options import Rule
from ssokse.training import many_labels, ranking

from .helpers import labels, manifest, published, texts, write_lines
from .tiny_teacher import stories, tiny_teacher

USED, PLACES = 300, 64
NAMES = {f"s{n}": f"name{n}" for n in range(5100)}  # Most have no example, as in a thesaurus.
QUICK = {"language": "none", "budget": 50, "rank": 8, "without": ["term-weights"]}
FLAGS = "--language=none", "--budget=50", "--rank=8", "--without=term-weights"


def subjects(count, seed, kinds=range(USED), sizes=(1, 2, 3)):
    """Each subject shows in a few words of its own, or in none, and sometimes in the title."""
    rng, records = random.Random(seed), []
    for n in range(count):
        chosen = rng.sample(kinds, rng.choice(sizes))
        title = [f"name{s}" for s in chosen if rng.random() < 0.4]
        words = [f"w{s}x{rng.randrange(5)}" for s in chosen for _ in range(rng.randrange(4))]
        words += [f"w{rng.randrange(USED)}x{rng.randrange(5)}", f"name{rng.randrange(USED)}"]
        words += [f"noise{rng.randrange(100)}" for _ in range(5)]
        text = " ".join(["about", *title]) + "\n" + " ".join(words)
        records.append({"id": f"{seed}-{n}", "text": text, "labels": [f"s{s}" for s in chosen]})
    return records


TRAIN, TEST = subjects(1600, 0), subjects(400, 1)


def plainly(subject):
    return f"about name{subject}\nw{subject}x0 w{subject}x1 noise1 noise2 noise3"


def fitted(records, **settings):
    return Annotator(**QUICK | settings).fit(texts(records), labels(records))


def precision_at_1(annotator, records):
    best = annotator.classes_[annotator.predict_proba(texts(records)).argmax(1)]
    return np.mean([label in r["labels"] for label, r in zip(best, records, strict=True)])


@pytest.fixture(autouse=True, scope="module")
def _short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "SCHEDULE", ((0.01, 1), (0.001, 1)))
        yield


@pytest.fixture
def few_are_many(monkeypatch):
    monkeypatch.setattr(many_labels, "MANY_LABELS", 3)
    monkeypatch.setattr(many_labels, "LEAST_DOCUMENTS", 100)


@pytest.fixture(scope="module")
def annotator():
    return fitted(TRAIN, label_names=NAMES)


@pytest.fixture(scope="module")
def model(annotator, tmp_path_factory):
    annotator.save(folder := tmp_path_factory.mktemp("many"))
    return folder


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


@pytest.fixture
def tests(tmp_path):
    return write_lines(tmp_path / "test.jsonl", TEST)


def test_the_compiled_search_equals_dense_products():
    rng = np.random.default_rng(0)
    queries, postings = (
        random_array(shape, density=0.08, format="csr", dtype=np.float32, rng=rng)
        for shape in [(60, 30), (30, 200)]
    )
    parts = queries.toarray()[:, :, None] * postings.toarray()
    whole = parts.sum(1)
    assert (whole.sum(1) == 0).any()
    best = np.where(whole >= np.sort(whole, 1)[:, [-7]], whole, 0)
    np.testing.assert_allclose(search.best_products(queries, postings, 7).toarray(), best, 1e-5)

    order = np.argsort(-queries.toarray(), 1)
    spent = np.take_along_axis(np.diff(postings.indptr)[order].cumsum(1), order.argsort(1), 1)
    assert (queries.toarray()[spent > 35] > 0).any()
    afforded = search.affordable(queries, postings, 35).toarray()
    np.testing.assert_array_equal(afforded, np.where(spent <= 35, queries.toarray(), 0))

    columns = rng.random((60, 200)).argsort(1)[:, :20].astype(np.int32)
    sums, peaks = (np.take_along_axis(each, columns, 1) for each in (whole, parts.max(1)))
    np.testing.assert_allclose(search.products_at(queries, postings, columns), (sums, peaks), 1e-5)
    table = csr_array(postings.T)
    np.testing.assert_allclose(search.sparse_dots(queries, table, columns), sums, 1e-5)
    dense = search.dense_dots(queries.toarray(), table.toarray(), columns)
    np.testing.assert_allclose(dense, sums, 1e-5)


def test_of_equal_values_the_earlier_are_kept():
    values = np.random.default_rng(0).integers(0, 4, (50, 12)).astype(np.float32)
    expected = values.copy()
    np.put_along_axis(expected, np.argsort(-values, 1, kind="stable")[:, 5:], 0, 1)
    np.testing.assert_array_equal(largest_per_row(csr_array(values), 5).toarray(), expected)


def test_probabilities_are_calibrated_and_thresholds_usable(annotator):
    new = subjects(1500, 2)
    scores = annotator.predict_proba(texts(new))
    binarise = MultiLabelBinarizer(classes=annotator.classes_).fit_transform
    truth = binarise(labels(new)) > 0
    assert set((scores > 0).sum(1)) == {PLACES}
    assert precision_at_1(annotator, new) > 0.7
    for low, high in (0.05, 0.3), (0.3, 0.7), (0.7, 1):
        band = (scores > low) & (scores <= high)
        assert truth[band].mean() == pytest.approx(scores[band].mean(), abs=0.07)

    def f1(given):
        return 2 * (given & truth).sum() / (given.sum() + truth.sum())

    reached = f1(binarise(annotator.predict(texts(new))) > 0)
    assert reached > max(f1(scores > cut) for cut in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)) - 0.02
    # Training knows of the labels that its shortlists missed.
    assert annotator.model_.training.held_out.f1 == pytest.approx(reached, abs=0.05)


def test_a_name_counts_more_in_the_title(annotator):
    column = annotator.classes_.tolist().index("s7")
    pair = ["about name7\nnoise1 noise2 name8", "about name8\nnoise1 noise2 name7"]
    in_title, in_body = annotator.predict_proba(pair)[:, column]
    assert in_title > 0.5 > in_body


def test_the_command_line_trains_the_same_model_from_any_order(cli, annotator, tmp_path):
    source = write_lines(tmp_path / "train.jsonl", TRAIN[::-1])
    names = write_lines(tmp_path / "names.json", [NAMES])
    line = "train", "--input", source, "--label-names", names, "--model", tmp_path / "m", *FLAGS
    assert cli(*line, "--json").json["held_out"]["beats_chance"]
    theirs = Annotator.load(tmp_path / "m").predict_proba(texts(TEST))
    np.testing.assert_allclose(theirs, annotator.predict_proba(texts(TEST)), atol=1e-4)


def test_annotations_hold_every_extra(annotate, annotator, model, output, tmp_path):
    records = [*TEST[:20], {"id": "blank", "text": ""}, {"id": "strange", "text": "zzz"}]
    source = write_lines(tmp_path / "in.jsonl", records)
    assert annotate(source, "--all-scores", "--embeddings", "--explain").code == 0
    found = published(output)
    assert [r["status"] for r in found[-2:]] == ["empty_text", "no_known_terms"]
    assert [[x["label"] for x in r["labels"]] for r in found] == annotator.predict(texts(records))
    scores = [[r["scores"][label] for label in annotator.classes_] for r in found]
    np.testing.assert_allclose(scores, annotator.predict_proba(texts(records)), atol=1e-5)
    embeddings = [r["embedding"] for r in found]
    np.testing.assert_allclose(embeddings, annotator.transform(texts(records)), atol=1e-5)
    sure = [x for r in found for x in r["labels"] if x["score"] > 0.7]
    own = [x["words"][0].split("x")[0].lstrip("wname") == x["label"][1:] for x in sure]
    assert len(own) > 10 and np.mean(own) > 0.85

    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        extras = {"all_scores": True, "embeddings": True, "explain": True}
        result = pipeline | beam.Create(records) | Annotate(model, **extras)
        given = result.annotations | beam.Map(lambda r: (r["id"], r["labels"]))
        assert_that(given, equal_to([(r["id"], r["labels"]) for r in found]))


def test_only_one_label_and_no_false_drift(annotate, annotator, tests, output):
    scores = annotator.predict_proba(texts(TEST))[:, annotator.classes_.tolist().index("s7")]
    assert annotate(tests, "--only", "s7", "--share", 0.02).code == 0
    assert {r["id"] for r in published(output)} == {TEST[n]["id"] for n in np.argsort(-scores)[:8]}
    assert annotate(tests, "--fail-on-drift").code == 0
    usual = annotator.model_.training.reference["untagged_share"]
    assert manifest(output)["statistics"]["untagged_share"] == pytest.approx(usual, abs=0.06)


def test_annotating_imports_no_tensorflow(model):
    script = """import sys, ssokse
print(ssokse.Annotator.load(sys.argv[1]).predict(sys.argv[2:]), "tensorflow" in sys.modules)"""
    line = [sys.executable, "-c", script, model, plainly(7)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.stdout == "[['s7']] False\n"


def test_figures_on_the_shortlist_equal_scikit_learns_on_all_labels(annotator):
    records = [*TEST[:40], TEST[40] | {"labels": ["unseen"]}, TEST[41]]
    denied = [None] * 41 + [["s1", "s4000"]]
    lists = pa.list_(pa.string())
    said = {"labels": pa.array(labels(records), lists), "not_labels": pa.array(denied, lists)}
    evaluator = Evaluator(Scorer(annotator.model_), Rule())
    evaluator.add(pa.array(texts(records)), pa.record_batch(said))
    found = evaluator.result()

    binarise = MultiLabelBinarizer(classes=[*annotator.classes_, "unseen"]).fit_transform
    truth = binarise(labels(records)) > 0
    scores = np.pad(annotator.predict_proba(texts(records)), ((0, 0), (0, 1)))
    checked = np.ones_like(truth)
    checked[-1] = binarise([denied[-1] + records[-1]["labels"]])[0]
    assert (truth & (scores == 0)).sum() > 1
    pairs = truth[checked], scores[checked]
    by_label = [
        metrics.roc_auc_score(truth[checked[:, n], n], scores[checked[:, n], n])
        for n in np.flatnonzero(truth.any(0))
    ]
    assert found.summary["micro_auc"] == pytest.approx(metrics.roc_auc_score(*pairs))
    assert found.summary["macro_auc"] == pytest.approx(np.mean(by_label))
    expected = metrics.average_precision_score(*pairs)
    assert found.summary["micro_average_precision"] == pytest.approx(expected)

    weights = next(bootstrap.resamples(len(records), 1))[:1]
    resampled = bootstrap.micro_average_precision(found.outcomes, found.outcomes.ranked_rows)
    each_pair = np.broadcast_to(weights.T, truth.shape)[checked]
    expected = metrics.average_precision_score(*pairs, sample_weight=each_pair)
    assert resampled(weights)[0] == pytest.approx(expected)


def test_relabel_and_compare(cli, annotator, model, copy, tests, saved, tmp_path):
    def relabel(changes):
        path = saved("changes.json", json.dumps(changes))
        return cli("relabel", "--model", copy, "--changes", path, "--json").json["refitted"]

    before = annotator.predict_proba(texts(TEST))
    assert not relabel({"s0": "first"})
    np.testing.assert_array_equal(Annotator.load(copy).predict_proba(texts(TEST)), before)
    assert relabel({"s1": "both", "s2": "both", "s3": None})
    *merged, retired = Annotator.load(copy).predict([plainly(n) for n in (1, 2, 3)])
    assert [given[0] for given in merged] == ["both", "both"] and "s3" not in retired

    report = tmp_path / "report.html"
    line = "evaluate", "--model", copy, "--against", model, "--input", tests, "--report", report
    found = json.loads(cli(*line, "--json").out)
    assert found["precision_at_1"] == pytest.approx(precision_at_1(annotator, TEST), abs=0.04)
    assert abs(found["against"]["differences"]["micro_average_precision"]["difference"]) < 0.03
    assert "ROC curve" in report.read_text()


def test_an_update_learns_new_labels_and_terms_and_takes_corrections(cli, copy, tmp_path):
    late = [subjects(60, seed, range(6000, 6005), sizes=[1]) for seed in (3, 4)]
    source = write_lines(tmp_path / "late.jsonl", late[0])
    assert cli("update", "--model", copy, "--input", source, "--json").json["labels"] == 5105
    updated = Annotator.load(copy)
    assert precision_at_1(updated, late[1]) > 0.7 and precision_at_1(updated, TEST) > 0.7

    text, column = TRAIN[0]["text"], updated.classes_.tolist().index("s4000")
    assert updated.predict_proba([text])[0, column] == 0
    updated.partial_fit([text], [["s4000"]])
    assert updated.predict_proba([text])[0, column] > 0


def test_calibrate_select_and_inspect(cli, copy, tests, tmp_path):
    half = [r | {"labels": r["labels"] if n % 2 else []} for n, r in enumerate(TEST)]
    before = Annotator.load(copy).predict_proba(texts(TEST)).sum()
    assert cli("calibrate", "--model", copy, "--input", write_lines(tests, half)).code == 0
    after = Annotator.load(copy).predict_proba(texts(TEST)).sum()
    assert after == pytest.approx(before / 2, rel=0.2)

    pool, sheet = write_lines(tests, [r | {"labels": None} for r in TEST]), tmp_path / "sheet.csv"
    assert (
        cli("select", "--model", copy, "--input", pool, "--output", sheet, "--count", 10).code == 0
    )
    assert sheet.read_text().count("about") == 10

    described = cli("inspect", "--model", copy, "--json").json["model"]
    assert described["scored_labels"] == PLACES
    words = {row["label"]: row["top_words"] for row in described["per_label"]}
    assert words["s7"][0] == "name7" and words["s7"][1].startswith("w7x")


def test_empty_lists_that_mean_unlabelled_are_noticed(annotator, copy):
    blanked = [r["labels"] if n % 2 else [] for n, r in enumerate(TEST)]
    with pytest.raises(DataError, match="cannot be told from those with labels"):
        Annotator.load(copy).partial_fit(texts(TEST), blanked)


def test_one_label_a_document(few_are_many):
    train, test = (subjects(count, seed, sizes=[1]) for count, seed in [(1200, 0), (400, 1)])
    single = fitted(train)
    assert {len(given) for given in single.predict(texts(test))} <= {0, 1}
    scores = single.predict_proba(texts(test))
    assert scores.max(1).mean() == pytest.approx(precision_at_1(single, test), abs=0.07)
    assert scores.sum(1).max() <= 1 + 1e-5 and scores.sum(1).mean() < 0.99


def test_count_vectors_and_a_matrix_of_labels(few_are_many):
    records = subjects(500, 0, range(20))
    counts = CountVectorizer().fit_transform(texts(records))
    truth = MultiLabelBinarizer().fit_transform(labels(records))
    counted = Annotator(**QUICK).fit(counts[:400], truth[:400])
    assert counted.model_.ranker
    assert metrics.f1_score(truth[400:], counted.predict(counts[400:]), average="micro") > 0.6


def test_a_teacher_tuning_and_turning_it_off(few_are_many, cli, tmp_path):
    train, test = stories(300), stories(100, seed=1)
    taught = fitted(train, language="english", teacher=tiny_teacher(tmp_path / "teacher"))
    assert taught.model_.ranker and precision_at_1(taught, test) > 0.8
    assert not fitted(train, without=["shortlist"], steps=2, folds=0).model_.ranker

    source = write_lines(tmp_path / "train.jsonl", train)
    line = "tune", "--input", source, "--output", tmp_path / "best.toml", "--trials", 2, *FLAGS
    assert cli(*line, "--json").json["average_precision"] > 0.8
