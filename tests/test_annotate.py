import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from ssokse import Annotator

from .helpers import (
    NAMES,
    TEST,
    TICKETS,
    TRAIN,
    assert_tidy,
    by_id,
    command,
    documents,
    files_in,
    labels,
    manifest,
    published,
    texts,
    write_lines,
)

INPUT = TICKETS / "test.jsonl"


def test_it_writes_what_the_annotator_predicts(annotate, output, annotator):
    result = annotate(INPUT, "--all-scores", "--embeddings").json
    records = published(output)
    assert result["counts"] == {"read": 48, "annotated": 48, "rejected": 0, "skipped": 0}
    assert result["counters"]["Score/annotated"] == 48
    assert [r["id"] for r in records] == [r["id"] for r in TEST]
    assert [[x["label"] for x in r["labels"]] for r in records] == annotator.predict(texts(TEST))
    scores = np.array([list(r["scores"].values()) for r in records])
    np.testing.assert_allclose(scores, annotator.predict_proba(texts(TEST)), rtol=1e-5)
    assert all(float(f"{score:.6g}") == score for score in scores.ravel())
    assert all(x["score"] == r["scores"][x["label"]] for r in records for x in r["labels"])
    np.testing.assert_allclose(
        [r["embedding"] for r in records], annotator.transform(texts(TEST)), atol=1e-6
    )
    assert_tidy(output)


def test_every_record_is_kept_with_its_status(annotate, output, tmp_path, annotator):
    cases = [
        ("refund", "below_threshold"),
        (" \n", "empty_text"),
        (None, "empty_text"),
        ("zzqq the", "no_known_terms"),
    ]
    key = 'same "id"\\n\n\0東'
    path = write_lines(tmp_path / "a.jsonl", [{"id": key, "text": text} for text, _ in cases])
    assert annotate(path, "--all-scores", "--threshold", 1).code == 0
    records = published(output)
    assert [(r["id"], r["status"], r["labels"]) for r in records] == [
        (key, s, []) for _, s in cases
    ]
    np.testing.assert_allclose(
        list(records[1]["scores"].values()), annotator.model_.base_rates, rtol=1e-5
    )


def test_rejections_are_located_and_too_many_publish_nothing(annotate, output, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"id": "bad", "text": 1}, *documents(99)])
    assert annotate(path).json["counts"] == {
        "read": 100,
        "annotated": 99,
        "rejected": 1,
        "skipped": 0,
    }
    assert published(output, "rejected") == [
        {"file": str(path), "position": 0, "unit": "byte", "reason": "'text' must be text"}
    ]
    before = files_in(output)
    write_lines(path, [{"id": "bad", "text": 1}, *documents(98)])
    assert annotate(path).failed(3, "1 of 99", "byte 0", "must be text")
    assert {k: v for k, v in files_in(output).items() if not k.startswith("_work")} == before
    assert annotate(path, "--max-rejected", 0.5).code == 0
    assert_tidy(output)


def test_parquet_and_csv_hold_what_json_lines_does(annotate, output, tmp_path):
    notes = ["=1+1", " @cmd", "-5", 2020, None, {"a": [1.5]}]
    path = write_lines(
        tmp_path / "a.jsonl", [r | {"note": note} for r, note in zip(TEST, notes, strict=False)]
    )
    flags = path, "--keep-field", "note", "--all-scores", "--explain"
    annotate(*flags)
    expected = published(output)
    assert [record.pop("note") for record in expected] == notes

    annotate(*flags, "--output-format", "parquet")
    table = pq.read_table(output / "annotations")
    assert table.drop_columns("note").to_pylist(maps_as_pydicts="strict") == expected
    assert table["note"].to_pylist() == ["=1+1", " @cmd", "-5", "2020", None, '{"a":[1.5]}']

    annotate(*flags, "--output-format", "csv")
    with (output / manifest(output)["annotations"][0]).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["note"] for row in rows] == ["'=1+1", "' @cmd", "-5", "2020", "", '{"a":[1.5]}']
    assert [row["labels"] for row in rows] == [
        ";".join(x["label"] for x in r["labels"]) for r in expected
    ]
    assert [json.loads(row["scores"]) for row in rows] == [r["scores"] for r in expected]
    assert_tidy(output)


def test_removing_the_words_that_explain_a_label_lowers_its_score(annotate, output, annotator):
    annotate(INPUT, "--explain")
    order, falls = annotator.classes_.tolist(), []
    for record, text in zip(published(output), texts(TEST), strict=True):
        for given in (each for each in record["labels"] if each["words"]):
            assert all(word in text for word in given["words"])
            stems = {t for word in given["words"] for t in annotator.model_.analyser.terms(word)}
            kept = [w for w in text.split() if not stems & set(annotator.model_.analyser.terms(w))]
            after = annotator.predict_proba([" ".join(kept)])[0, order.index(given["label"])]
            falls.append(given["score"] - after)
    assert len(falls) > 40
    assert min(falls) > 0
    assert np.median(falls) > 0.3


@pytest.mark.parametrize("mode", ["multiple", "single"])
def test_subtracting_a_term_explains_as_scoring_again_does(cli, tmp_path, monkeypatch, mode):
    known = [each[:1] if each and mode == "single" else each for each in labels(TRAIN)]
    fitted = Annotator(without=["pairs"], lambda3=0.25, steps=30).fit(texts(TRAIN), known)
    fitted.save(tmp_path / "m")
    assert fitted.model_.space.additive
    source = write_lines(tmp_path / "a.jsonl", [*TEST, {"id": "one", "text": "parcel"}])

    def explained(name):
        paths = "--model", tmp_path / "m", "--input", source, "--output", tmp_path / name
        assert cli("annotate", *paths, "--explain").code == 0
        return [set(x["words"]) for record in published(tmp_path / name) for x in record["labels"]]

    quick = explained("quick")
    monkeypatch.setattr("ssokse.model.space.Space.additive", False)
    assert quick == explained("slow")
    assert quick[-1] == {"parcel"}


def test_explaining_words_are_spelt_as_in_the_text(annotate, output, tmp_path):
    spellings = ["(Parcels)", "PARCEL,", "x9y8z7/parcel's", "“parcel”"]
    records = [{"id": n, "text": f"Tracking my {each}"} for n, each in enumerate(spellings)]
    annotate(write_lines(tmp_path / "a.jsonl", records), "--explain", "--top-k", 1)
    found = [set(record["labels"][0]["words"]) for record in published(output)]
    for words, expected in zip(found, ["Parcels", "PARCEL", "parcel's", "parcel"], strict=True):
        assert expected in words


def test_drift_from_training_is_recorded_and_warned_of(annotate, output, tmp_path):
    usual = [{"id": n, "text": text} for n, text in enumerate(texts(TEST) * 3)]
    assert annotate(write_lines(tmp_path / "a.jsonl", usual)).json["warnings"] == []
    assert manifest(output)["statistics"]["label_frequencies"].keys() == NAMES.keys()
    odd = [
        {"id": n, "text": "Paket nicht angekommen" + " password login" * (n % 2)}
        for n in range(200)
    ]
    outcome = annotate(write_lines(tmp_path / "a.jsonl", odd))
    for phrase in "words are unknown", "got no label", "'delivery' is on 0%":
        assert phrase in " ".join(manifest(output)["warnings"])
        assert phrase in outcome.err


def test_workers_change_nothing_and_ignore_a_transforms_folder(annotate, output, model, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", documents(3000))
    annotate(path, "--shard-megabytes", 0.1)
    (tmp_path / "transforms").mkdir()
    (tmp_path / "transforms" / "__init__.py").write_text("raise SystemExit('the wrong package')")
    flags = "--shard-megabytes", 0.1, "--direct_num_workers", 2, "--quiet"
    done = command(
        "annotate", "--model", model, "--input", "a.jsonl", "--output", "two", *flags, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert by_id(published(tmp_path / "two")) == by_id(published(output))


def test_annotating_imports_no_tensorflow_and_help_no_beam(model, output):
    def imported(*arguments):
        code = "import sys, beam_pipeline.cli as c\ntry: c.main()\nfinally: print(*sys.modules)"
        done = subprocess.run(
            [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
        )
        return set(done.stdout.splitlines()[-1].split()) & {"tensorflow", "apache_beam", "numpy"}

    assert imported("train", "--help") == set()
    assert imported("annotate", "--model", model, "--input", INPUT, "--output", output) == {
        "apache_beam",
        "numpy",
    }


@pytest.mark.parametrize(
    "part", ["current.json", "model.json", "arrays.npz", "checksums.json", "labelled.arrow"]
)
@pytest.mark.parametrize("harm", ["cut", "gone"])
def test_a_damaged_model_is_refused(cli, model, output, tmp_path, part, harm):
    copy = shutil.copytree(model, tmp_path / "model")
    (file,) = copy.rglob(part)
    file.write_bytes(file.read_bytes()[:-9]) if harm == "cut" else file.unlink()
    outcome = cli("annotate", "--model", copy, "--input", INPUT, "--output", output)
    assert outcome.failed(3, "no model" if (part, harm) == ("current.json", "gone") else "damaged")
    assert not output.exists()


def test_a_model_of_a_newer_format_is_refused(model, tmp_path):
    pointer = shutil.copytree(model, tmp_path / "model") / "current.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"format": 99}))
    with pytest.raises(ValueError, match="upgrade ssokse"):
        Annotator.load(pointer.parent)


@pytest.mark.parametrize(
    ("flags", "code", "phrase"),
    [
        (["--all-score"], 2, "did you mean --all-scores"),
        (["--threshold", "2"], 2, "from 0 to 1"),
        (["--top-k", "many"], 2, "invalid int"),
        (["--encoding", "martian"], 2, "unknown encoding"),
        (["--runner", "Nonesuch"], 2, "Nonesuch"),
        (["--input", "nowhere/*.jsonl"], 3, "no input file at nowhere/*.jsonl"),
        (["--text-field", "body"], 3, "found: 'id', 'text', 'labels'"),
    ],
)
def test_a_mistake_gets_one_line(annotate, output, flags, code, phrase):
    assert annotate(INPUT, *flags).failed(code, phrase)
    assert not (output / "manifest.json").exists()


def test_settings_come_from_toml_and_flags_win(cli, model, output, tmp_path):
    settings = tmp_path / "ssokse.toml"
    settings.write_text(
        f'model = "{model}"\nlanguage = "german"\ntop-k = 1\ntag-unfamiliar = true\n'
        f'[annotate]\ninput = ["{INPUT}"]\noutput = "{output}"\ntop_k = 2\n'
        '[beam]\nrunner = "DirectRunner"\n'
    )
    for flags, count in ([], 2), (["--top-k", 3], 3):
        assert cli("annotate", "--settings", settings, *flags).code == 0
        assert {len(record["labels"]) for record in published(output)} == {count}
    for line, phrase in ("topk = 1", "did you mean --top-k"), ('top-k = "1"', "must be int"):
        settings.write_text(line)
        assert cli("annotate", "--settings", settings).failed(2, phrase)


def test_a_dry_run_writes_nothing(annotate, output):
    assert annotate(INPUT, "--dry-run").json["to_score"] == [str(INPUT)]
    assert not output.exists()
