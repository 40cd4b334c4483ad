"""Learning from a teacher, on a tiny one that is built here. No test asks the model hub."""

import csv
import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.sparse import random_array
from scipy.special import erf, softmax

from ssokse import Annotator, DataError, UsageError
from ssokse.teacher import teacher as teacher_module
from ssokse.teacher.teacher import Teacher, open_teacher
from ssokse.training import distillation

from .helpers import labels, published, texts, write_lines
from .tiny_teacher import HEADS, LAYERS, TOPICS, WORDS, stories, tiny_teacher

NAMES = {topic: topic for topic in TOPICS}
QUICK = {"budget": 100, "rank": 16, "lambda3": 0.2, "steps": 40, "folds": 2}
FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]
TRAIN = [r if n < 25 else r | {"labels": None} for n, r in enumerate(stories(400))]
TEST = stories(200, seed=1)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return tiny_teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def taught(teacher):
    return Annotator(teacher=teacher, **QUICK).fit(texts(TRAIN), labels(TRAIN))


def accuracy(annotator, records):
    best = annotator.classes_[annotator.predict_proba(texts(records)).argmax(1)]
    return np.mean([label in r["labels"] for label, r in zip(best, records, strict=True)])


def slow_bert(weights, ids, first_position):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words, positions, kinds = (
        weights[f"embeddings.{name}_embeddings.weight"]
        for name in ("word", "position", "token_type")
    )
    x = norm(words[ids] + positions[first_position:][: len(ids)] + kinds[0], "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        parts = (dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = zip(*(np.split(part, HEADS, axis=1) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(k.shape[1]), 1) @ v for q, k, v in heads])
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        inner = dense(x, f"{layer}.intermediate.dense")
        inner *= (1 + erf(inner / np.sqrt(2))) / 2
        x = norm(x + dense(inner, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0)


@pytest.mark.parametrize(("kind", "first_position"), [("bert", 0), ("roberta", 2)])
def test_the_graph_equals_berts_definition_whatever_the_batch(tmp_path, kind, first_position):
    teacher = open_teacher(tiny_teacher(tmp_path, kind), "english")
    some = [*texts(TEST[:20]), "", "sport " * 500]
    weights, found = load_file(tmp_path / "model.safetensors"), teacher.embed(some)
    expected = [slow_bert(weights, ids, first_position) for ids in teacher.tokens(some)]
    np.testing.assert_allclose(found, expected, atol=0.05)
    np.testing.assert_array_equal(found, [teacher.embed([text])[0] for text in some])


def test_distillation_equals_ridge_regression(monkeypatch):
    monkeypatch.setattr(distillation, "STEPS", 60)
    rng = np.random.default_rng(0)
    rows = random_array((40, 25), density=0.3, dtype=np.float32, rng=0).tocsr()
    words, targets = (rng.normal(size=(n, 6)).astype(np.float32) for n in (25, 40))
    sums = rows @ words - (rows @ words).mean(0)
    scaled = words / np.sqrt((sums**2).sum(1).mean())
    sums = rows @ scaled - (rows @ scaled).mean(0)
    gain, design = (
        (sums * targets).sum(1).mean(),
        np.hstack([distillation.WORD_SCALE * sums, rows.toarray()]),
    )
    penalty = distillation.RIDGE / 2 * np.eye(31)
    best = np.linalg.solve(design.T @ design + penalty, design.T @ (targets - gain * sums))
    expected = scaled @ (gain * np.eye(6) + distillation.WORD_SCALE * best[:6]) + best[6:]
    np.testing.assert_allclose(distillation.distil(rows, words, targets, 2), expected, atol=1e-3)


def test_a_teacher_knows_what_few_labels_cannot_show(taught):
    untaught = Annotator(**QUICK).fit(texts(TRAIN), labels(TRAIN))
    assert accuracy(taught, TEST) > 0.9 > 0.6 > accuracy(untaught, TEST)


def test_words_that_the_corpus_lacked_count_and_still_do_after_an_update(taught, tmp_path):
    strangers = stories(100, seed=2, part=slice(100, None))
    assert not set(taught.model_.vocabulary) & set(WORDS["sport"][100:])
    assert accuracy(taught, strangers) > 0.8
    taught.save(tmp_path)
    updated = Annotator.load(tmp_path).partial_fit(texts(strangers))
    assert set(updated.model_.vocabulary) & set(WORDS["sport"][100:])
    assert accuracy(updated, strangers) > 0.8


@pytest.mark.parametrize("kernel", ["linear", "intersection", "rbf"])
def test_folding_equals_the_features(teacher, taught, kernel):
    if kernel != "linear":
        settings = QUICK | {"kernel": kernel, "folds": 0, "teacher_documents": 50}
        taught = Annotator(teacher=teacher, **settings).fit(texts(TRAIN), labels(TRAIN))
    space = taught.model_.space
    rows = random_array((9, len(space.kinds)), density=0.01, dtype=np.float32, rng=0).tocsr()
    matrix = np.random.default_rng(0).normal(size=(len(space.mean), 5)).astype(np.float32)
    rows = space.rows(rows)
    np.testing.assert_allclose(
        space.features.fold(matrix)(rows), space.features(rows) @ matrix, atol=1e-3
    )


def test_beam_gives_the_annotators_model_whatever_the_sharding(cli, teacher, taught, tmp_path):
    shuffled = random.Random(0).sample(TRAIN, len(TRAIN))
    for n in range(3):
        write_lines(tmp_path / "in" / f"{n}.jsonl", shuffled[n::3])
    flags = "--input", tmp_path / "in", "--teacher", teacher, "--output", tmp_path / "p", "--json"
    assert cli("prepare", *flags).json["counters"]["Embed/embedded"] >= 4 * len(TRAIN)
    result = cli("train", "--prepared", tmp_path / "p", "--model", tmp_path / "m", *FLAGS, "--json")
    assert result.json["teacher"] == str(teacher)
    np.testing.assert_allclose(
        Annotator.load(tmp_path / "m").predict_proba(texts(TEST)),
        taught.predict_proba(texts(TEST)),
        atol=1e-4,
    )


def test_word_vectors_are_kept_between_trainings(teacher, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    asked, real = [], Teacher.embed_tokens
    monkeypatch.setattr(
        Teacher, "embed_tokens", lambda t, ids: asked.append(len(ids)) or real(t, ids)
    )
    first = open_teacher(teacher, "english").embed_words(["sport", "music"])
    again = open_teacher(teacher, "english").embed_words(["music", "weather", "sport"])
    assert asked == [2, 1]
    np.testing.assert_array_equal(again[[2, 0]], first)
    next(tmp_path.glob("ssokse/*")).write_text("damaged" * 100)
    np.testing.assert_array_equal(
        open_teacher(teacher, "english").embed_words(["sport"])[0], first[0]
    )


def test_annotating_needs_neither_the_teacher_nor_its_libraries(taught, tmp_path):
    taught.save(tmp_path / "m")
    blocked = dict.fromkeys([*teacher_module._LIBRARIES, "tensorflow"])
    code = f"import sys; sys.modules.update({blocked}); import beam_pipeline.cli as c; c.script()"
    flags = "--model", tmp_path / "m", "--output", tmp_path / "o", "--explain", "--embeddings"
    strangers = stories(20, seed=2, part=slice(100, None))
    source = write_lines(tmp_path / "a.jsonl", strangers)
    line = [sys.executable, "-c", code, "annotate", "--input", source, "--tag-unfamiliar", *flags]
    subprocess.run(line, check=True, capture_output=True)
    found = published(tmp_path / "o")
    assert {len(record["embedding"]) for record in found} == {QUICK["rank"]}
    firsts = [(x["words"][0], x["label"]) for record in found for x in record["labels"]]
    assert np.mean([word in WORDS[label] for word, label in firsts]) > 0.7


def test_names_alone_give_a_model_and_suggestions(cli, model, teacher, tmp_path):
    corpus = write_lines(tmp_path / "a.jsonl", [r | {"labels": None} for r in TRAIN])
    (tmp_path / "names.json").write_text(json.dumps(NAMES))
    flags = "--input", corpus, "--label-names", tmp_path / "names.json", *FLAGS
    outcome = cli("train", *flags, "--teacher", teacher, "--model", tmp_path / "m")
    assert "not calibrated" in outcome.out
    assert accuracy(Annotator.load(tmp_path / "m"), TEST) > 0.9
    sheet = "--input", corpus, "--count", 10, "--output", tmp_path / "s.csv"
    assert cli("select", "--model", tmp_path / "m", *sheet).code == 0
    with (tmp_path / "s.csv").open(encoding="utf-8-sig") as file:
        assert sum(row["suggested"] in TOPICS for row in csv.DictReader(file)) >= 8
    updated = Annotator.load(tmp_path / "m").partial_fit(texts(TEST[:30]), labels(TEST[:30]))
    assert accuracy(updated, TEST[30:]) > 0.9

    # As when one night's export has lost its labels.
    working = shutil.copytree(model, tmp_path / "working")
    assert cli("train", *flags, "--teacher", teacher, "--model", working).code == 4
    assert Annotator.load(working).model_.training.labelled == 90


def test_a_teacher_that_cannot_be_had_is_refused_before_any_work(
    cli, teacher, tmp_path, monkeypatch
):
    broken = shutil.copytree(teacher, tmp_path / "broken")
    (broken / "model.safetensors").rename(broken / "pytorch_model.bin")
    flags = "--input", write_lines(tmp_path / "a.jsonl", TRAIN), "--model", tmp_path / "m"
    outcome = cli("train", *flags, "--teacher", broken)
    assert outcome.failed(2, "cannot use the teacher", "model.safetensors")
    assert "Counting" not in outcome.err
    assert cli("train", *flags, "--teacher", "./no/such/folder").failed(2, "neither a folder")
    assert cli("train", *flags, "--teacher", "auto").failed(1, "cannot download")
    with pytest.raises(DataError, match="needs texts"):
        Annotator(teacher=teacher).fit(np.eye(4), [0, 1, 0, 1])
    monkeypatch.setattr(teacher_module, "_LIBRARIES", ["not_installed"])
    with pytest.raises(UsageError, match=r"\[teacher\]"):
        Annotator(teacher=teacher).fit(texts(TRAIN), labels(TRAIN))


def test_select_and_tune_take_a_teacher(cli, teacher, tmp_path):
    truth = {record["id"]: record["labels"][0] for record in stories(400)}
    flags = "--input", write_lines(tmp_path / "a.jsonl", TRAIN), "--teacher", teacher
    sheet = "--count", 5, "--random-share", 0, "--output", tmp_path / "s.csv"
    assert cli("select", *flags, *sheet).code == 0
    with (tmp_path / "s.csv").open(encoding="utf-8-sig") as file:
        assert len({truth[row["id"]] for row in csv.DictReader(file)}) >= 4
    tuning = "--trials", 1, "--output", tmp_path / "t.toml", "--json"
    assert cli("tune", *flags, *FLAGS, *tuning).json["average_precision"] > 0.8
    assert str(teacher) in (tmp_path / "t.toml").read_text()
