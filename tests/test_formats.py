"""An ordinary file gives the same result as a clean one, and nothing is dropped silently."""

import bz2
import csv
import gzip
import io
import json
import lzma
import time
import tracemalloc

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssokse import DataError
from ssokse.layout import Layout
from transforms.io.formats import jsonl
from transforms.io.opening import zstd
from transforms.io.records import MAX_RECORD_BYTES
from transforms.io.sources import find_files, split
from transforms.read import read_piece

RECORDS = [
    {"id": "007", "text": 'A "quoted", two-line\ntext; café', "labels": ["010", "World War, 1939"]},
    {"id": "7", "text": "second", "labels": ["NA"]},
    {"id": "NA", "text": "third", "labels": None},
    {"id": "1e3", "text": "", "labels": []},
    {"id": "2020-01-01", "text": "2020-01-01", "labels": None},
]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(delimiter=",", header=("id", "text", "labels"), **options):
    text = io.StringIO()
    cells = (
        [r["id"], r["text"], "[]" if r["labels"] == [] else ";".join(r["labels"] or [])]
        for r in RECORDS
    )
    csv.writer(text, delimiter=delimiter, **options).writerows([header, *cells])
    return text.getvalue()


def parquet(records=RECORDS, **options):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), sink, **options)
    return sink.getvalue()


def read(path, piece_bytes=1 << 25, labelled=True, **fields):
    layout, documents, rejected = Layout(**fields), [], []
    pieces = split(find_files([str(path)], layout), layout, piece_bytes)
    for piece in sorted(pieces, key=lambda piece: (piece.files, piece.start)):
        for batch in read_piece(piece, layout, labelled):
            documents += batch.documents.to_pylist()
            rejected += batch.rejected
    for each in documents:
        for name in "origin", "file", "unit", "position":
            each.pop(name, None)
        if each.get("not_labels", []) is None:
            del each["not_labels"]
    return documents, rejected


def workbook(**sheets):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(sink)
    return sink.getvalue()


def long_window(data):
    """As `zstd --long=31` writes a stream, whose size it does not know."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()


ORDINARY = {
    "clean.jsonl": JSONL,
    "bom.jsonl": "\ufeff" + JSONL,
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "blank lines.jsonl": "\n" + JSONL.replace("\n", "\n \n\n"),
    "no final newline.ndjson": JSONL.strip(),
    "UPPER.JSONL": JSONL,
    "export [1].jsonl": JSONL,
    "extra.jsonl": JSONL.replace('"id": "7"', '"x": 1, "id": "7"').replace(
        '"id": "NA"', '"x": {"y": []}, "id": "NA"'
    ),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "members.JSONL.GZ": gzip.compress(JSONL[:50].encode()) + gzip.compress(JSONL[50:].encode()),
    "a.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "clean.csv": table(),
    "unix.csv": table(lineterminator="\n").strip(),
    "bom.csv": "\ufeff" + table(quoting=csv.QUOTE_ALL),
    "semicolons.csv": table(";"),
    "spaced.csv": table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "hint.csv": "sep=;\r\n" + table(";"),
    "title.csv": 'Export of 3" tickets,text,\r\n,,\r\n' + table(),
    "header.csv": table(header=(" ID ", "Text", "LABELS ")),
    "empty rows.csv": table().replace("\r\n", "\r\n,,\r\n\r\n"),
    "a.tsv": table("\t"),
    "a.csv.gz": gzip.compress(table().encode()),
    "a.parquet": parquet(row_group_size=2),
    "a.parquet.gzip": parquet(compression="gzip"),
    "a.parquet.snappy": parquet(),
    "a.jsonl.bz2": bz2.compress(JSONL[:50].encode()) + bz2.compress(JSONL[50:].encode()),
    "a.csv.xz": lzma.compress(table().encode()),
    "long.jsonl.zst": long_window(JSONL.encode()),
    "array.json": json.dumps(RECORDS),
    "indented.json": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "array.jsonl.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "objects.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "returns.jsonl": JSONL.replace("\n", "\r"),
    "spark.json": "\n".join(
        json.dumps({k: v for k, v in r.items() if v or v == []}) for r in RECORDS
    ),
    "excel.txt": table("\t"),
    "commas.txt": table(),
    "lines.txt": JSONL,
    "ends with commas.csv": table().replace("\r\n", ",\n").replace("labels,", "labels"),
    "joined.csv": "\ufeff" + table() + '\ufeff"ID",Text,labels\r\n',
    "a.xlsx": workbook(
        notes=[["Read me"]], data=[["Title"], [], *csv.reader(io.StringIO(table()))]
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_read_as_the_clean_one(saved, name):
    assert read(saved(name, ORDINARY[name])) == (RECORDS, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["clean.jsonl", "clean.csv"])
def test_other_encodings_are_read_when_named_and_never_guessed(saved, name, encoding):
    path = saved(name, ORDINARY[name].encode(encoding))
    assert read(path, encoding=encoding) == (RECORDS, [])
    try:
        complaint = str(read(path)[1][0])
    except DataError as error:
        complaint = str(error)
    assert "--encoding" in complaint


def test_a_folder_passes_over_empty_files_and_markers(saved, tmp_path):
    for name in "a.jsonl", "b.csv", "c.parquet", "d.jsonl.gz", "_SUCCESS", ".DS_Store":
        saved(f"in [2]/{name}", "")
    saved("in [2]/e.jsonl", JSONL)
    assert read(tmp_path / "in [2]") == read(tmp_path / "*" / "e.*") == (RECORDS, [])
    saved("in [2]/notes.docx", "")
    with pytest.raises(DataError, match=r"notes\.docx.*--format"):
        read(tmp_path / "in [2]")


@pytest.mark.parametrize(
    "ids", [["7", "8"], ["0", "-0"], ["1e3", "1.50", "12345678901234567890123"]]
)
def test_json_numbers_are_ids_and_labels_as_written(saved, ids):
    path = saved("a.jsonl", "".join(f'{{"id": {n}, "text": "a", "labels": [{n}]}}\n' for n in ids))
    assert read(path)[0] == [{"id": n, "text": "a", "labels": [n]} for n in ids]
    assert [each["id"] for each in read(path, labelled=False)[0]] == ids


def test_fields_can_be_named_and_joined(saved):
    fields = {
        "id_field": "key",
        "text_field": ("title", "body"),
        "label_field": "tags",
        "label_separator": "|",
    }
    record = {"key": "k", "title": "T", "body": "B", "tags": "b | a", "year": "1999"}
    expected = (
        [
            {
                "id": "k",
                "text": "T\nB",
                "labels": ["a", "b"],
            }
        ],
        [],
    )
    assert read(saved("a.jsonl", json.dumps(record)), **fields) == expected
    assert read(saved("a.parquet", parquet([record])), **fields) == expected
    assert read(saved("a.csv", "key,title,body,tags,year\nk,T,B,b | a,1999"), **fields) == expected


def test_a_cell_may_hold_a_list_or_deny_labels(saved):
    path = saved("a.csv", """id,text,labels,not_labels\n1,a,"['x;y', 'z']",\n2,b,,x\n3,c,x,x\n""")
    documents, rejected = read(path)
    assert documents == [
        {"id": "1", "text": "a", "labels": ["x;y", "z"]},
        {"id": "2", "text": "b", "labels": [], "not_labels": ["x"]},
    ]
    assert "both applies and does not" in rejected[0].reason


def test_without_ids_a_document_is_named_by_file_and_position(saved):
    lines = '{"text": "a"}\n\n{"text": "b"}\n'
    for path, positions in (
        (saved("a.jsonl", lines), [0, 15]),
        (saved("a.jsonl.gz", gzip.compress(lines.encode())), [1, 3]),
        (saved("a.csv", "text\na\n\nb\n"), [2, 4]),
        (saved("a.parquet", parquet([{"text": "a"}, {"text": "b"}], row_group_size=1)), [1, 2]),
    ):
        assert [each["id"] for each in read(path, 9)[0]] == [f"{path}:{n}" for n in positions]


def test_text_files_and_fasttext_lines(saved, tmp_path):
    first, second = saved("docs/a.txt", "\ufeffone\ntwo"), saved("docs/b.TXT", "")
    assert read(tmp_path / "docs", labelled=False)[0] == [
        {"id": str(first), "text": "one\ntwo"},
        {"id": str(second), "text": ""},
    ]
    documents, _ = read(saved("train.txt", "__label__b __label__a How to bake?\nunlabelled\n"))
    assert [(d["text"], d["labels"]) for d in documents] == [
        ("How to bake?", ["a", "b"]),
        ("unlabelled", None),
    ]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"id": "x", "text": "cut off', "not valid JSON"),
        (b'{"id": "x", "text": "a"} {"id": "y", "text": "b"}', "not valid JSON"),
        (b'["x"]', "not a JSON object"),
        (b'{"id": "x", "text": 5}', "must be text"),
        (b'{"id": "x", "body": "a"}', "no field 'text' (found: 'id', 'body')"),
        (b'{"id": true, "text": "a"}', "text or a number"),
        (b'{"id": "x", "text": "a", "labels": [0, 1, 1]}', "0/1 vector"),
        (b'{"id": "x", "text": "a", "labels": [null]}', "text or a number"),
        (b'{"id": "x", "text": "caf\xe9"}', "not valid utf-8"),
        (b'{"id": "x", "text": "a", "other": "\xff"}', "not valid utf-8"),
        (b'{"text": "a", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested deeper"),
        (b'{"text": "' + b"a" * MAX_RECORD_BYTES + b'"}', "longer than the limit"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_one_bad_json_record_costs_only_itself(saved, bad, reason):
    good = [b'{"id": "%d", "text": "fine [{"}\n' % n for n in range(999)]
    path = saved("a.jsonl", b"".join([*good[:500], bad + b"\n", *good[500:]]))
    documents, (rejection,) = read(path, 1 << 23)
    assert [each["id"] for each in documents] == list(map(str, range(999)))
    assert rejection[:3] == (str(path), len(b"".join(good[:500])), "byte")
    assert reason in rejection.reason


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"x,one,too many", "3 cells"),
        (b"x", "1 cells"),
        (b"x,one too many,", "3 cells"),
        (b"x,caf\xe9", "utf-8"),
        (b'x,"a"b', "quotes"),
    ],
)
def test_one_bad_row_costs_only_itself(saved, bad, reason):
    good = [b'%d,"two\nlines"\n' % n for n in range(999)]
    documents, (rejection,) = read(
        saved("a.csv", b"".join([b"id,text\n", *good[:500], bad + b"\n", *good[500:]]))
    )
    assert (len(documents), rejection.position, rejection.unit) == (999, 502, "row")
    assert reason in rejection.reason


@pytest.mark.parametrize("text", ["Hello,\nlate", "Hi,Bob\nlate", "Hi\nlate,sorry", "Paid\n1,000"])
def test_two_lines_with_a_bare_comma_are_one_cell_if_the_writer_quotes(saved, text):
    for content in f'id,text\n1,"a, b"\n2,"{text}"', f'text,labels\n"a, b",\nb,x\n"{text}",':
        assert read(saved("a.csv", content))[0][-1]["text"] == text


def test_rows_under_a_short_header_are_not_read_shifted(saved):
    documents, rejected = read(saved("a.csv", "id,text,labels\n0,a,late,\n1,b,fee,x\n"))
    assert (documents, len(rejected)) == ([], 2)


def test_ids_that_pandas_saved_as_a_range(tmp_path):
    path = tmp_path / "a.parquet"
    frame = pd.DataFrame({"text": list("abcde")}, pd.RangeIndex(8, -2, -2, name="id"))
    frame.to_parquet(path, row_group_size=2)
    assert [each["id"] for each in read(path, 99, id_field="id")[0]] == list("86420")
    pq.write_table(pa.Table.from_pandas(frame).slice(4), path)  # Its metadata is out of date.
    assert read(path)[0][0]["id"] == f"{path}:1"


def test_one_badly_encoded_parquet_row_costs_only_itself(tmp_path):
    text = pa.array([b"fine", b"caf\xe9", None]).view(pa.string())
    pq.write_table(pa.table({"id": [1, 2, 3], "text": text}), tmp_path / "a.parquet")
    documents, (rejection,) = read(tmp_path / "a.parquet", labelled=False)
    assert (documents, rejection.position) == (
        [{"id": "1", "text": "fine"}, {"id": "3", "text": ""}],
        2,
    )


LONG = "".join(json.dumps({"id": n, "text": f"text {n**5}"}) + "\n" for n in range(5000)).encode()
BROKEN = {
    "cut.jsonl.gz": (gzip.compress(LONG)[:-2000], "truncated"),
    "no trailer.jsonl.gz": (gzip.compress(LONG)[:-4], "truncated"),
    "cut.jsonl.zst": (pa.compress(LONG, "zstd", asbytes=True)[:-2000], "truncated"),
    "cut.parquet": (parquet()[:-30], "truncated"),
    "quote.csv": ('id,text\n1,fine\n2,"open\n3,fine\n', "row 3: a quote is opened and not closed"),
    "quotes.csv": ('id,text\n1,"fine"\n2,"open\n3,"fine"\n4,"fine"\n', "row 3: a quote"),
    "columns.csv": ("id;body\n1;a\n", r"no field 'text' \(found: 'id', 'body'\)"),
    "value.csv": ("key,body,kind\n1,a,text\n2,b,html\n", r"no field 'text' \(found: 'key'"),
    "columns.jsonl": ('{"id": 1, "body": "a"}\n' * 20, r"no field 'text' \(found: 'id', 'body'\)"),
    "columns.parquet": (parquet([{"body": "a"}]), r"no field 'text' \(found: 'body'\)"),
    "cut.jsonl.bz2": (bz2.compress(LONG)[:-2000], "truncated"),
    "cut.jsonl.xz": (lzma.compress(LONG)[:-2000], "truncated"),
    "cut.xlsx": (workbook(data=[["text"], ["a"]])[:-100], "not a whole Excel workbook"),
    "cut.json": (json.dumps(RECORDS)[:-20], "record 5: it is not valid JSON"),
    "unclosed.json": (json.dumps(RECORDS)[:-1], "may be truncated"),
    "wrapped.json": (json.dumps({"data": RECORDS}), "many records"),
    "wrapped and indented.json": (json.dumps({"data": RECORDS}, indent=1), "many records"),
    "deep.json": (json.dumps({"result": {"items": RECORDS}}), "many records"),
    "strings.json": ('["late", "lost"]', "many records"),
    "columns.json": ('{"id": [1, 2], "text": ["a", "b"]}', "many records"),
    "ragged.tsv": ('id\ttext\tlabels\n1\t"a\tx\n2\tb\n3\tc\n4\t27"\ty\n', "--quoting none"),
    "other names.txt": ("id,body\n1,late\n2,lost\n", "a table.*--text-field"),
    "old.xlsx": (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
    "by id.json": ('{"a": {"text": "x"}, "b": {"text": "y"}}', "many records"),
    "pandas.json": ('{"text": {"0": "a", "1": "b"}}', 'orient="records"'),
    "split.json": ('{"columns": ["text"], "data": [["a"], ["b"]]}', "many records"),
    "array among lines.jsonl": (JSONL + json.dumps(RECORDS), "many records"),
    "no newlines.jsonl": (JSONL.replace("\n", ""), "many records"),
    "stray.tsv": ('id\ttext\n1\t"late\n2\tlost\n3\t27"\n4\tfine\n', "row 2.*--quoting none"),
    "stray.csv": ('id,text\n1,"late\n2,lost\n3,27"\n4,fine\n', "row 2.*--quoting none"),
    "two lines.csv": ('id,text\nt9,"late\nt10,a 27"\n', "row 2.*--quoting none"),
    "text first.csv": ('text,labels\nfee,x\n"late,x\na 27",y\n', "row 3.*--quoting none"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "old or encrypted.*save it as .xlsx"),
    "export.xls": (table("\t"), "not an Excel workbook.*--format csv"),
    "one column.csv": ('text\nfee\n"late\nlost\na 27"\nfine\n', "row 3.*--quoting none"),
    "one column.tsv": ('text\n"late, lost\na 27"\n', "row 2.*--quoting none"),
    "two pairs.csv": ('text\n"a\nb"\n"c\nd"\na 27" screen\n', "row 2.*--quoting none"),
    "new label.csv": ('text,labels\nfee,x\n"late,y\na 27",z\n', "row 3.*--quoting none"),
    "no label.csv": ('text,labels\nfee,x\n"late,\na 27",\n', "row 3.*--quoting none"),
    "index.csv": ("text,labels\n0,card fee,\n1,late parcel,\n", "start with an index"),
    "spark.csv": ('id,text\n1,"27\\""\n2,fine\n', "row 2.*--quoting backslash"),
    "bare.tsv": ("My parcel is late\tdelivery\nCharged twice\tbilling\n", "needs a header row"),
    "bare.txt": ("1\tlate\n2\tlost\n3\tbroken\n", "a table.*--format text"),
    "two.xlsx": (workbook(a=[["text"], ["x"]], b=[["text"], ["y"]]), "'a', 'b'.*--worksheet"),
    "packed.jsonl": (lzma.compress(LONG), r"xz-compressed; end its name in \.xz$"),
    "workbook.csv": (workbook(), "--format xlsx$"),
    "packed.parquet.gz": (gzip.compress(parquet()), "decompress it$"),
    "twice.csv": ("text,text\na,b\n", "2 columns named 'text'"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_fails_with_its_cause(saved, name):
    with pytest.raises(DataError, match=f"{name}.*{BROKEN[name][1]}"):
        read(saved(name, BROKEN[name][0]))


@pytest.mark.parametrize(
    "texts",
    [["two\nlines", "", "late, lost"], ["two\nlines", 'a 27" screen'], ["a\nb", "c", "d\ne"]],
)
def test_one_column_is_read_whole_if_its_writer_shows_that_it_quotes(saved, texts):
    file = io.StringIO()
    csv.writer(file).writerows([text] for text in ["text", *texts])
    documents, rejected = read(saved("a.csv", file.getvalue()))
    assert ([each["text"] for each in documents], rejected) == (texts, [])


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv.gz", "a.train.gz"])
def test_an_endless_line_is_refused_quickly_in_bounded_memory(saved, name):
    path = saved(name, gzip.compress(b"a" * (1 << 24)) * 1000)  # Sixteen gigabytes.
    tracemalloc.start()
    started = time.monotonic()
    with pytest.raises(DataError, match="longer than the limit"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * MAX_RECORD_BYTES
    assert time.monotonic() - started < 20


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
GOOD = st.fixed_dictionaries(
    {"text": st.text(max_size=30)},
    optional={"id": st.text(max_size=3), "labels": st.lists(st.sampled_from("abc")), "x": VALUES},
)
ODD = st.dictionaries(st.sampled_from(["id", "labels", "not_labels"]), VALUES).map(
    lambda d: d | {"text": "a"}
)
LINES = st.lists(
    (GOOD | GOOD | ODD).map(lambda record: json.dumps(record).encode())
    | st.sampled_from([b"", b" \r", b"{", b"}", b'{"text": "a"}{"text": "b"}', b"\xff"]),
    max_size=12,
)


@given(LINES, st.integers(1, 200), st.integers(1, 200), st.booleans())
def test_any_split_reads_each_record_once_and_arrow_agrees_with_json(
    tmp_path_factory, lines, piece_bytes, block_bytes, final_newline
):
    path = tmp_path_factory.getbasetemp() / "split.jsonl"
    path.write_bytes(b"\n".join(lines) + b"\n" * final_newline)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl.BlockReader, "_columns", lambda *_: None)
        documents, rejected = read(path)
    assert len(documents) + len(rejected) == sum(bool(line.strip()) for line in lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "BATCH_BYTES", block_bytes)
        assert read(path, piece_bytes) == (documents, rejected)


@given(st.integers(1, 9), st.integers(20, 3000))
def test_any_split_of_parquet_reads_each_row_once(tmp_path_factory, group, piece_bytes):
    path = tmp_path_factory.getbasetemp() / "split.parquet"
    path.write_bytes(parquet(RECORDS * 3, row_group_size=group))
    assert read(path, piece_bytes) == (RECORDS * 3, [])
