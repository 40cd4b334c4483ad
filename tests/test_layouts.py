"""The layouts that people bring: of labels, of fields, and of folders."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssokse import DataError
from ssokse.layout import Layout
from transforms.io import json_text
from transforms.io.cells import csv_text, label_cell
from transforms.io.formats import json_values
from transforms.io.sources import find_files, split

from .test_formats import JSONL, RECORDS, parquet, read, table, workbook

SHEETS = Path(__file__).with_name("stored") / "format-1"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def said(path, **fields):
    documents, rejected = read(path, **fields)
    assert not rejected
    return [(d["labels"], d["not_labels"]) if "not_labels" in d else d["labels"] for d in documents]


LABEL = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=30)


@given(st.lists(LABEL, min_size=1, max_size=6, unique=True))
def test_a_list_in_a_cell_reads_back_whoever_printed_it(tmp_path_factory, labels):
    array = np.array(labels)
    cells = [json.dumps(labels), labels, tuple(labels), set(labels), label_cell(labels)]
    cells += [array, repr(array), list(array), array.astype(object)]
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(csv_text([["text", "labels"], *(["a", str(c)] for c in cells)]).encode())
    assert said(path) == [sorted(labels)] * len(cells)


@pytest.mark.parametrize(
    ("value", "labels"),
    [
        ("billing", ["billing"]),
        ("a;b", ["a", "b"]),
        ("[a; b]", ["a", "b"]),
        ("[a] x; [b]", ["[a] x", "[b]"]),
        ("['a' 'b']", ["a", "b"]),
        ("[3 -4]", ["-4", "3"]),
        (0, ["0"]),
        ("", None),
        ({"a": True, "b": 0.0, "c": None}, (["a"], ["b"])),
        ({}, None),
    ],
)
def test_one_label_or_an_object_in_place_of_a_list(saved, value, labels):
    assert said(saved("a.jsonl", lines({"text": "a", "labels": value}))) == [labels]


def test_parquet_has_labels_as_numbers_structs_and_maps(saved, tmp_path):
    floats = [{"text": "a", "labels": 2.0}, {"text": "b", "labels": float("nan")}]
    assert said(saved("a.parquet", parquet(floats))) == [["2"], None]
    ticks = {"text": "a", "labels": {"x": True, "y": False}}
    assert said(saved("b.parquet", parquet([ticks]))) == [(["x"], ["y"])]
    schema = pa.schema({"text": pa.string(), "labels": pa.map_(pa.string(), pa.bool_())})
    pq.write_table(pa.Table.from_pylist([ticks], schema), tmp_path / "c.parquet")
    assert said(tmp_path / "c.parquet") == [(["x"], ["y"])]


def test_a_separator_opens_lists_that_have_no_quotes(saved):
    path = saved("a.csv", 'text,labels\na,"[x, y]"\nb,"{x,""z""}"\nc,x\n')
    assert said(path, label_separator=",") == [["x", "y"], ["x", "z"], ["x"]]


def test_a_column_for_each_label(saved):
    path = saved("a.csv", "text,X,y\na,1,0\nb,TRUE,1.00\nc,,\nd,0,NaN\ne,0.7,0\n")
    documents, (rejection,) = read(path, label_columns=("x", "y"))
    assert [(d["labels"], d.get("not_labels")) for d in documents] == [
        (["x"], ["y"]),
        (["x", "y"], []),
        (None, None),
        ([], ["x"]),
    ]
    assert rejection.labelled
    assert "'x' has the value '0.7'" in rejection.reason


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_flags_say_what_means_unlabelled(saved, name):
    records = [{"text": "a", "labels": each} for each in (["NA"], [], ["x"], ["NA", "x"])]
    path = saved(name, lines(*records) if name == "a.jsonl" else parquet(records))
    assert said(path, empty_labels="none") == [["NA"], [], ["x"], ["NA", "x"]]
    assert said(path, empty_labels="unlabelled") == [["NA"], None, ["x"], ["NA", "x"]]
    assert said(path, null_labels=("NA",)) == [None, [], ["x"], ["x"]]


@pytest.mark.parametrize("odd", [[], [{"mail": None, "key": {"n": 2}}]], ids=["usual", "null"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_dotted_path_reaches_nested_fields(saved, name, odd):
    records = [{"mail": {"body": "a", "meta": {"tags": ["x"]}}, "key": {"n": 1}}, *odd]
    fields = {"id_field": "key.n", "text_field": ("mail.body",), "label_field": "mail.meta.tags"}
    path = saved(name, lines(*records) if name == "a.jsonl" else parquet(records))
    expected = [{"id": "1", "text": "a", "labels": ["x"]}, {"id": "2", "text": "", "labels": None}]
    assert read(path, **fields) == (expected[: len(records)], [])


def test_a_key_that_holds_the_dot_wins(saved):
    both, nested = {"a": {"b": "nested"}, "a.b": "flat"}, {"a": {"b": "nested"}}
    for name, content, texts in (
        ("a.jsonl", lines(both), ["flat"]),
        ("b.jsonl", lines(both, nested), ["flat", "nested"]),
        ("c.parquet", parquet([both]), ["flat"]),
    ):
        assert [d["text"] for d in read(saved(name, content), text_field=("a.b",))[0]] == texts


NESTED = pa.struct({"n": pa.int64(), "s": pa.list_(pa.string()), "b": pa.bool_()})
MEMBERS = {"n": st.integers(-9, 9), "s": st.lists(st.none() | LABEL), "b": st.booleans()}


@given(st.lists(st.none() | st.fixed_dictionaries({}, optional=MEMBERS), min_size=2))
def test_arrow_columns_become_the_json_of_their_values(values):
    column = pa.array(values, NESTED)[1:]
    assert list(map(json.loads, json_text.encode(column).to_pylist())) == column.to_pylist()


def test_half_an_emoji_does_not_cost_its_document(saved):
    path = saved("a.jsonl", r'{"text": "late \ud83d \ud83d\ude00 \\ud83d"}')
    assert read(path)[0][0]["text"] == "late \ufffd 😀 \\ud83d"


def test_quoting_is_as_the_flag_says(saved):
    spark = saved("a.csv", 'id,text\n1,"say \\"yes\\", C:\\\\"\n2,C:\\temp\n')
    assert [d["text"] for d in read(spark, quoting="backslash")[0]] == [
        'say "yes", C:\\',
        "C:\\temp",
    ]
    assert "--quoting backslash" in read(spark)[1][0].reason
    stray = saved("a.tsv", 'id\ttext\n1\t"late\n2\tlost\n3\t27"\n')
    assert [d["text"] for d in read(stray, quoting="none")[0]] == ['"late', "lost", '27"']
    assert [d["text"] for d in read(stray, quoting="double")[0]] == ["late\n2\tlost\n3\t27"]


def test_the_end_of_a_text_does_not_become_its_label(saved):
    documents, (rejection,) = read(saved("a.csv", "text,labels\nfee,x\nHello, it is late\n"))
    assert (len(documents), rejection.position, rejection.labelled) == (1, 3, True)
    typed = saved("b.csv", "text,labels\nfee, card fee\nlate, late parcel\n")
    assert said(typed) == [["card fee"], ["late parcel"]]


def test_joined_tables_may_order_their_columns_differently(saved):
    path = saved("a.csv", "id,text\n1,a\ntext,id\nb,2\n")
    assert read(path, labelled=False) == ([{"id": "1", "text": "a"}, {"id": "2", "text": "b"}], [])
    assert [d["text"] for d in read(saved("b.csv", "text\na\ntext\nb\n"))[0]] == ["a", "b"]


def test_a_byte_order_mark_wins_over_the_encoding(saved):
    for name, content in ("a.csv", table()), ("a.jsonl", JSONL):
        assert read(saved(name, "\ufeff" + content), encoding="cp1252") == (RECORDS, [])
    assert read(saved("a.txt", table("\t").encode("utf-16")), encoding="utf-16") == (RECORDS, [])


@pytest.mark.parametrize(
    "text", ["\tIndented.\n\tAnd again.\n\tThrice.", "Text\nA title, then text.\n", '{"a": 1}']
)
def test_prose_is_one_document(saved, text):
    assert [d["text"] for d in read(saved("a.txt", text))[0]] == [text]


@given(st.integers(1, 40), st.integers(20, 600))
def test_an_array_is_read_once_however_it_is_cut(tmp_path_factory, chunk, piece_bytes):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps(RECORDS, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_values, "BATCH_BYTES", chunk)
        assert read(path, piece_bytes) == (RECORDS, [])


def test_a_workbook_reads_as_its_cells_show(saved):
    rows = [["id", "text", "labels"], [7, "a_x000D_b", 2.0], [datetime(2020, 1, 2), 1.5]]
    path = saved("a.xlsx", workbook(first=[["text"], ["other"]], second=rows))
    assert read(path, worksheet="second")[0] == [
        {"id": "7", "text": "a\rb", "labels": ["2"]},
        {"id": "2020-01-02", "text": "1.5", "labels": None},
    ]


def test_review_sheets_of_format_1_read_also_when_excel_saved_them(saved):
    assert read(SHEETS / "blank-sheet.csv") == ([], [])
    documents, rejected = read(SHEETS / "filled-sheet.csv", text_field=("body",))
    assert (len(documents), rejected) == (6, [])
    assert documents[1]["id"] == "t065"
    assert documents[1]["labels"] == ["app", "returns"]
    assert documents[1]["text"].startswith("Every time I press start a return, the app closes.")
    assert read(SHEETS / "filled-sheet.csv", quoting="none") == (documents, [])
    rows = [[f"id({d['id']})", 0, None, ";".join(d["labels"]), d["text"]] for d in documents]
    header = ["ssokse_key", "id", "suggested", "labels", "text"]
    assert read(saved("sheet.xlsx", workbook(sheet=[header, *rows]))) == (documents, [])


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_folders_name_partition_columns(saved, tmp_path, name):
    record = {"id": "1", "text": "a"}
    content = {"a.jsonl": lines(record), "a.csv": "id,text\n1,a", "a.parquet": parquet([record])}
    for value in "a%2Fb", "07", "__HIVE_DEFAULT_PARTITION__":
        saved(f"in/labels={value}/{name}", content[name])
    assert said(tmp_path / "in") == [["07"], None, ["a/b"]]


def test_markers_and_scratch_folders_are_passed_over_by_folders_and_globs(saved, tmp_path):
    saved("in/day=1/part-0.jsonl", JSONL)
    for name in "_SUCCESS", "_committed_1", "day=1_$folder$", "part-0.crc", "day=1/.part-0.crc":
        saved(f"in/{name}", "{")
    for folder in "_temporary/0", ".hive-staging_1", "_tmp.-ext-10000", "_spark_metadata":
        saved(f"in/{folder}/part-0.jsonl", JSONL)
    for path in "in", "in/*", "in/**/*.jsonl":
        assert read(tmp_path / path) == (RECORDS, [])


@pytest.mark.parametrize(
    ("kind", "data", "log"),
    [
        ("Delta", "day=1", "_delta_log/0.json"),
        ("Hudi", "day=1", ".hoodie/hoodie.properties"),
        ("Iceberg", "data/day=1", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_that_keeps_dead_files_is_refused(saved, tmp_path, kind, data, log):
    file = saved(f"lake/t/{data}/a.parquet", parquet())
    saved(f"lake/t/{log}", "{}")
    for path in "lake", "lake/t", f"lake/t/{data}", "lake/t/**/*.parquet":
        with pytest.raises(DataError, match=f"{kind} table.*deleted"):
            read(tmp_path / path)
    assert read(file) == (RECORDS, [])


def test_many_small_files_of_any_format_share_pieces(saved, tmp_path):
    for n in range(0, 120, 3):
        saved(f"in/{n:03}.json", json.dumps({"id": n, "text": "a"}, indent=1))
        saved(f"in/{n + 1:03}.csv", f"id,text\n{n + 1},a")
        saved(f"in/{n + 2:03}.parquet", parquet([{"id": n + 2, "text": "a"}]))
    saved("in/bad.json", "{not JSON}")
    files = find_files([str(tmp_path / "in")], Layout())
    assert (len(split(files, Layout())), len(split(files[:9], Layout()))) == (1, 9)
    documents, (rejection,) = read(tmp_path / "in")
    assert [each["id"] for each in documents] == list(map(str, range(120)))
    assert rejection.file.endswith("bad.json")
