"""The compiled readers of JSON and CSV give what Python's own modules do, or give way to them."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_options.runners import local
from ssokse import DataError
from transforms.io.formats import csv_rows, lines
from transforms.io.formats.json_strings import string_table

from .helpers import TEST, published, write_lines
from .test_formats import read

TEXTS = st.lists(st.text(max_size=5) | st.just("long " * 14), max_size=4).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.just("text") | TEXTS, inner | TEXTS, max_size=2)
    ),
    max_leaves=5,
)
RECORDS = st.fixed_dictionaries(
    {"text": TEXTS | st.none()}, optional={"id": st.integers() | TEXTS, "other": VALUES}
)


def strings_of(line):
    table = string_table(line.encode(), np.array([0]), ["id", "text"], numbers={"id"})
    return table and table.to_pylist()[0]


def as_python_reads(line):
    record = json.loads(line, parse_int=str, parse_float=str)
    return {name: record.get(name) for name in ("id", "text")}


@given(RECORDS, st.booleans(), st.sampled_from([(",", ":"), (" , ", "\t: ")]))
def test_valid_json_is_read_by_the_compiled_path(record, escaped, separators):
    line = json.dumps(record, ensure_ascii=escaped, separators=separators)
    assert strings_of(line) == strings_of(line + " \r\n") == as_python_reads(line)


@settings(max_examples=1000)
@given(RECORDS, st.data())
def test_damaged_json_is_never_read_otherwise_than_python_would(record, data):
    line = json.dumps(record)
    at = data.draw(st.integers(1, len(line) - 1))
    junk = data.draw(st.sampled_from(["", *'"\\{}[],:.-e0u\t\0', "\\ud800", ', "text": "b"']))
    line = line[:at] + junk + line[at + data.draw(st.integers(0, 1)) :]
    if found := strings_of(line):
        assert found == as_python_reads(line)


CELLS = st.lists(
    st.sampled_from(
        ["late", "é", "long " * 14, ",", ", ", "\t", '"', "\n", "\r\n", "\r", " ", "Text"]
    ),
    max_size=4,
).map("".join)
ODD_LINES = st.sampled_from(
    ["\n", 'a 27" screen,b\n', '"open,b\n', 'shut",b\n', "ID,text\n", "\udcff\n"]
)


@settings(max_examples=300)
@given(
    st.data(), st.integers(1, 3), st.sampled_from(",\t"), st.sampled_from([None, "double", "none"])
)
def test_csv_in_blocks_equals_csv_by_rows(tmp_path_factory, data, width, delimiter, quoting):
    file = io.StringIO()
    ending = data.draw(st.sampled_from(["\n", "\r\n"]))
    writer = csv.writer(file, delimiter=delimiter, lineterminator=ending)
    first = data.draw(st.sampled_from(["plain", f"quoted{delimiter} this"]))
    writer.writerows([["text", "id", "x"][:width], [first] * width, *[["a"] * width] * 32])
    rows = st.lists(CELLS, min_size=width, max_size=width)
    for row in data.draw(st.lists(rows | rows | rows | ODD_LINES, max_size=12)):
        file.write(row) if isinstance(row, str) else writer.writerow(row)
    path = tmp_path_factory.getbasetemp() / f"blocks.{'csv' if delimiter == ',' else 'tsv'}"
    path.write_bytes(file.getvalue().encode(errors="surrogateescape"))

    def outcome(owner, name, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, value)
            try:
                return read(path, labelled=False, quoting=quoting)
            except DataError as error:
                return str(error)

    by_rows = outcome(csv_rows.Rows, "_blocks", lambda _: ())
    assert outcome(lines, "BATCH_BYTES", data.draw(st.integers(1, 400))) == by_rows


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl.gz"])
def test_a_lone_large_file_is_scored_on_threads_as_without(
    annotate, output, tmp_path, monkeypatch, name
):
    records = [
        {"id": str(n), "text": r["text"], "kept": f'"{n}",\n'} for n, r in enumerate(TEST * 400)
    ]
    plain = write_lines(tmp_path / "a.jsonl", records)
    annotate(plain, "--keep-field", "kept")
    expected, source = published(output), tmp_path / name
    if name.endswith("gz"):
        source.write_bytes(gzip.compress(plain.read_bytes()))
    else:
        with source.open("w", newline="") as file:
            csv.writer(file).writerows([records[0], *map(dict.values, records)])
    monkeypatch.setattr("beam_pipeline.annotation.thread_count", lambda *_: 2)
    annotate(source, "--keep-field", "kept", "--drop-missing")
    assert published(output) == expected


def test_threads_go_only_to_cores_that_no_piece_would_use(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    large = 1 << 30
    counts = [
        local.thread_count(sizes) for sizes in ([1000], [large], [large] * 2, [large] * 9, [])
    ]
    assert counts == [1, 3, 2, 1, 1]
    assert local.thread_count([200_000] * 9, effort=32) == 3
