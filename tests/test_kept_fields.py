"""The user's own record comes out with its tags."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transforms.io.formats.json_blocks import BlockReader

from .helpers import TICKETS, manifest, published
from .test_formats import parquet, read
from .test_layouts import lines

LATE = "My parcel is late"


def shard_text(output):
    return "".join((output / name).read_text() for name in manifest(output)["annotations"])


def tables(output):
    return [pq.read_table(output / name) for name in manifest(output)["annotations"]]


def without_tags(records):
    assert all(record.pop("status") and record.pop("labels") is not None for record in records)
    return records


@pytest.mark.parametrize("fast", [True, False], ids=["arrow", "json"])
def test_json_records_come_out_whole(annotate, output, saved, tmp_path, monkeypatch, fast):
    if not fast:
        monkeypatch.setattr(BlockReader, "_columns", lambda *_: None)
    first = (
        '{"id":7,"text":"parcel é","n":1.50,"big":12345678901234567890123,"m":{"status":[null]}}'
    )
    saved("in/day=3/a.jsonl", f'{first} \r\n\n{{"id": 8, "text": "", "n": "x"}}')
    path = saved("in/day=4/b.jsonl", '{"text": "no id"}\n')
    assert annotate(tmp_path / "in", "--keep-all-fields").code == 0
    assert first[:-1] + ',"day":3,"status":' in shard_text(output)
    assert without_tags(published(output)) == [
        json.loads(first) | {"day": 3},
        {"id": 8, "text": "", "n": "x", "day": 3},
        {"id": f"{path}:0", "text": "no id", "day": 4},
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a b", 'é"\n']),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("b"), inner),
    max_leaves=3,
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "a.b", "c"]), VALUES), min_size=1))
def test_kept_values_are_the_same_whichever_path_reads_them(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "kept.jsonl"
    path.write_text(lines(*({"text": "a", "n": 1} | each for each in records)))

    def kept():
        documents, rejected = read(path, labelled=False, keep_field=("n", "a", "a.b", "c"))
        assert not rejected
        return [[value or "null" for value in each.values()] for each in documents]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BlockReader, "_columns", lambda *_: None)
        expected = kept()
    assert kept() == expected


def test_a_kept_number_does_not_cost_the_fast_path(saved, monkeypatch):
    monkeypatch.delattr(BlockReader, "_value")
    path = saved("a.jsonl", '{"text": "a", "n": 1.50, "m": {"k": [1e3, true]}}')
    (found,), _ = read(path, keep_field=("n", "m.k"))
    assert (found["kept:n"], found["kept:m.k"]) == ("1.50", "[1e3,true]")


@pytest.mark.parametrize(("odd", "value"), [("NaN", None), (r'"\ud83d"', "\ufffd"), ("1.0", 1)])
def test_a_record_is_renamed_whatever_else_it_holds(annotate, output, saved, odd, value):
    path = saved("a.jsonl", f'{{"id": 1, "text": "a", "status": 5, "x": {odd}}}')
    assert annotate(path, "--keep-all-fields", "--keep-prefix", "my_").code == 0
    assert without_tags(published(output)) == [{"id": 1, "text": "a", "my_status": 5, "x": value}]


def test_parquet_keeps_its_types_even_past_a_bad_row(annotate, output, tmp_path):
    table = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.int32()),
            "text": pa.array([b"parcel", b"caf\xe9", None]).view(pa.string()),
            "at": pa.array([datetime(2020, 1, 2, 3), None, None], pa.timestamp("ms", "UTC")),
            "price": [Decimal("1.50"), None, Decimal("2.25")],
            "mail": [{"to": ["a"], "on": date(2020, 1, 2)}, None, {"to": [], "on": None}],
            "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
            "extra": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
            "bytes": [b"\xff", None, None],
        }
    )
    (tmp_path / "in/year=2020/shop=a").mkdir(parents=True)
    pq.write_table(table, tmp_path / "in/year=2020/shop=a/0.parquet")
    table = pq.read_table(tmp_path / "in/year=2020/shop=a/0.parquet", partitioning=None).take(
        [0, 2]
    )
    flags = tmp_path / "in", "--max-rejected", 1
    assert annotate(*flags, "--keep-all-fields", "--output-format", "parquet").code == 0
    (found,) = tables(output)
    assert found.select(table.schema.names).schema == table.schema
    assert found.select(table.schema.names).to_pylist() == table.to_pylist()
    assert found.select(["year", "shop"]).to_pylist() == [{"year": 2020, "shop": "a"}] * 2

    assert annotate(*flags, "--keep-field", "mail.on", "id", "--output-format", "parquet").code == 0
    assert tables(output)[0].select(["id", "mail.on"]).schema.types == [pa.int32(), pa.date32()]
    assert annotate(*flags, "--keep-all-fields").code == 0
    assert without_tags(published(output))[0] == {
        **{"id": 1, "text": "parcel", "at": "2020-01-02 03:00:00+00:00", "price": 1.5},
        **{"mail": {"to": ["a"], "on": "2020-01-02"}, "kind": "a", "extra": {"k": 1}},
        **{"bytes": "/w==", "year": 2020, "shop": "a"},
    }


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_that_share_a_shard_may_have_different_fields(annotate, output, saved, kind):
    for n in range(100):
        path = saved(f"in/{n:03}.parquet", parquet([{"id": str(n), "text": LATE, "a": n, "b": n}]))
    saved("in/100.parquet", parquet([{"id": "100", "text": LATE, "a": 0.5}]))
    saved("in/101.json", lines({"id": 101, "text": LATE, "b": {"x": 1}, "c": "=new"}))
    assert annotate(path.parent, "--keep-all-fields", "--output-format", kind).code == 0
    if kind == "parquet":
        rows = tables(output)[0].to_pylist()
        expected = [[99.0, "99", None], [0.5, None, None], [None, '{"x":1}', "=new"]]
    else:
        rows = list(csv.DictReader(shard_text(output).splitlines()))
        expected = [["99", "99", ""], ["0.5", "", ""], ["", '{"x":1}', "'=new"]]
    assert [row["id"] for row in rows] == list(map(str, range(102)))
    assert [[row[name] for name in "abc"] for row in rows[99:]] == expected


@pytest.mark.parametrize("keep", [["--keep-all-fields"], ["--keep-field", "status", "id"]])
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_a_name_of_ours_is_refused_or_given_a_prefix(annotate, output, saved, name, keep):
    record = {"key": "k", "id": "i", "text": LATE, "status": "open"}
    content = lines(record) if name == "a.jsonl" else f"key,id,text,status\nk,i,{LATE},open"
    flags = saved(name, content), "--id-field", "key", *keep
    assert annotate(*flags).failed(2, "cannot keep the field", "--keep-prefix")
    assert annotate(*flags, "--keep-prefix", "my_").code == 0
    (found,) = published(output)
    assert [found[n] for n in ("id", "my_id", "status", "my_status")] == ["k", "i", "ok", "open"]


def test_a_kept_field_must_be_in_some_record(annotate, output, saved):
    first = saved("a.jsonl", lines({"id": "1", "text": LATE}))
    assert annotate(first, "--keep-field", "meta.src").failed(3, "'meta.src'", "--keep-field")
    assert annotate(first, "--text-field", "titel", "text").failed(3, "'titel'", "--text-field")
    assert annotate(first, "--text-field", "body").failed(3, "(found: 'id', 'text')")
    second = saved("b.jsonl", lines({"id": "2", "text": LATE, "meta": {"src": 5}}))
    assert annotate(first, second, "--keep-field", "meta.src").code == 0
    assert {r["id"]: r["meta.src"] for r in published(output)} == {"1": None, "2": 5}


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_the_flat_table_has_a_row_for_each_label(annotate, output, saved, kind):
    texts = ["", LATE, "", "parcel late and charged twice"]
    path = saved(
        "a.jsonl", lines(*({"id": n, "text": t, "n": f"n{n}"} for n, t in enumerate(texts)))
    )
    flags = path, "--top-k", 2, "--keep-field", "n"
    annotate(*flags)
    expected = [
        {"id": each["id"], "status": each["status"], **label, "n": each["n"]}
        for each in published(output)
        for label in each["labels"] or [{"label": None, "score": None}]
    ]
    assert len(expected) == 6
    assert annotate(*flags, "--flat", "--output-format", kind, "--incremental").code == 0
    if kind == "csv":
        found = list(csv.DictReader(shard_text(output).splitlines()))
        found = [r | {"label": r["label"] or None} for r in found]
        found = [r | {"score": float(r["score"]) if r["score"] else None} for r in found]
    else:
        found = published(output) if kind == "jsonl" else tables(output)[0].to_pylist()
    assert found == expected


def test_a_review_sheet_shows_kept_fields_and_still_reads_back(cli, saved, tmp_path):
    records = [json.loads(line) for line in (TICKETS / "new.jsonl").read_text().splitlines()]
    path = saved("a.jsonl", lines(*(r | {"status": f"={r['id']}", "n": [1]} for r in records)))
    for name, keep in ("a.csv", ["--keep-field", "status", "n"]), ("b.csv", ["--keep-all-fields"]):
        assert (
            cli("select", "--input", path, "--count", 3, "--output", tmp_path / name, *keep).code
            == 0
        )
        header, *rows = csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())
        assert header[-4:] == ["text", "ssokse_draw", "status", "n"]
        assert [row[-2:] for row in rows] == [[f"'={row[1]}", "[1]"] for row in rows]
        assert len(rows) == len(read(tmp_path / name, labelled=False)[0]) == 3


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv.gz"])
def test_a_review_sheet_is_not_written_under_another_formats_name(cli, tmp_path, name):
    flags = "--input", TICKETS / "new.jsonl", "--count", 3, "--output", tmp_path / name
    assert cli("select", *flags).failed(2, "end --output in .csv")
