import csv

import numpy as np
import pyarrow as pa

from ssokse import Annotator, selection
from ssokse.settings import Settings

from .helpers import TICKETS, TRAIN, documents, topics, write_lines
from .test_formats import read


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_sheet_survives_a_spreadsheet_and_only_filled_rows_count(cli, model, tmp_path):
    ids = ["007", "1e3", "=1+1", " x ", "2020-01-01"]
    records = [
        {"id": key, "text": f"=HYPERLINK() {word} café"}
        for key, word in zip(ids, ["parcel", "refund", "password", "app", "broken"], strict=True)
    ]
    sheet, flags = tmp_path / "sheet.csv", ("--model", model, "--count", 9)
    flags += "--input", write_lines(tmp_path / "a.jsonl", records), "--output", sheet
    assert cli("select", *flags, "--json").json["selected"] == 5
    rows = rows_of(sheet)
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert any(row["suggested"] for row in rows)
    assert read(sheet) == ([], [])
    assert cli("select", *flags).code == 0

    # Saved in another locale, with the ids turned into numbers and one row left unfilled.
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(
            row | {"id": 7, "labels": "" if "2020" in row["id"] else "app; billing"} for row in rows
        )
    found, _ = read(sheet, id_field="key", text_field=("body",), label_field="tags")
    assert {each["id"]: each["labels"] for each in found} == {
        key: ["app", "billing"] for key in ids[:4]
    }
    assert cli("select", *flags).failed(2, "has been changed")


def test_picks_are_new_distinct_and_the_same_however_the_input_is_cut(cli, model, tmp_path):
    def select(name, *inputs):
        assert (
            cli(
                "select",
                "--model",
                model,
                "--count",
                30,
                "--output",
                tmp_path / name,
                "--input",
                *inputs,
            ).code
            == 0
        )
        return [row["id"] for row in rows_of(tmp_path / name)]

    picked = select("a.csv", TICKETS / "train.jsonl")
    assert len(set(picked)) == 30
    assert not set(picked) & {record["id"] for record in TRAIN if "labels" in record}
    bare = [{"id": r["id"], "text": r["text"]} for r in TRAIN]
    copies = [record | {"id": "z" + record["id"]} for record in bare]
    parts = [write_lines(tmp_path / f"{n}.jsonl", (copies + bare)[n::2]) for n in range(2)]
    assert select("b.csv", *parts) == picked
    done = write_lines(
        tmp_path / "done.jsonl", [r | {"labels": []} for r in TRAIN if r["id"] in picked]
    )
    assert not set(select("c.csv", TICKETS / "train.jsonl", done)) & set(picked)


def test_with_no_model_the_picks_cover_the_topics():
    records = [record for record in topics(2000, 2000) if len(record["labels"]) == 1]
    pool = selection.pool([selection.drawn(pa.RecordBatch.from_pylist(records), None, 0)], 1000)
    picked = set(selection.choose(pool, 12, None, Settings("none", budget=200))["id"].to_pylist())
    assert len({record["labels"][0] for record in records if record["id"] in picked}) == 8


def test_picks_go_to_the_topic_that_the_model_has_not_met():
    records = topics(1500, 1500)
    y = [
        r["labels"] if n < 200 and "t0" not in r["labels"] else None for n, r in enumerate(records)
    ]
    annotator = Annotator(language="none", budget=200, rank=30, lambda3=0.2, steps=40)
    scorer = annotator.fit([record["text"] for record in records], y)._scorer
    pool = selection.pool([selection.drawn(pa.RecordBatch.from_pylist(records), scorer, 0)], 1000)
    picked = set(selection.choose(pool, 20, scorer, Settings())["id"].to_pylist())
    share = np.mean(["t0" in record["labels"] for record in records if record["id"] in picked])
    assert share > 1.5 * np.mean(["t0" in record["labels"] for record in records])


def test_the_greedy_updates_equal_conditioning_from_scratch():
    rng = np.random.default_rng(0)
    points, noise = rng.normal(size=(30, 6)), rng.uniform(1, 4, 30)
    covariance, expected = points @ points.T, []
    left = covariance
    for _ in range(10):
        gains = ((left**2).sum(1) - left.diagonal() ** 2) / (left.diagonal() + noise)
        gains[expected] = -np.inf
        expected.append(best := gains.argmax())
        left = left - np.outer(left[best], left[best]) / (left[best, best] + noise[best])
    assert selection._greedy(covariance, noise, 10) == expected


def test_a_fifth_of_a_sheet_is_a_marked_sample_that_ignores_the_model(cli, model, tmp_path):
    sheet, corpus = tmp_path / "sheet.csv", TICKETS / "train.jsonl"
    flags = "--model", model, "--input", corpus, "--count", 30, "--output", sheet, "--json"
    assert cli("select", *flags).json["random"] == 6
    mixed = rows_of(sheet)
    assert [row["ssokse_draw"] for row in mixed[:15]].count("random") == 3
    assert cli("select", *flags, "--random-share", 1).json["random"] == 30
    random = [row["id"] for row in mixed if row["ssokse_draw"] == "random"]
    assert [row["id"] for row in rows_of(sheet)[:6]] == random


def test_the_random_part_is_as_easy_as_the_corpus_and_the_picks_are_not(annotator):
    scorer = annotator._scorer
    everything = selection.drawn(pa.RecordBatch.from_pylist(documents(3000)), scorer, 0)
    sheet = selection.choose(selection.pool([everything], 1000), 300, scorer, Settings(), 0.5)
    harder = sheet["doubt"].to_numpy() > np.median(everything["doubt"])
    random = sheet["random"].to_numpy()
    assert 0.4 < harder[random].mean() < 0.6
    assert harder[~random].mean() > 0.8
