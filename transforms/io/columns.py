"""Records that Arrow has parsed, checked a column at a time unless something is unusual."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.native.arrays import Array
from transforms.io import json_text
from transforms.io.records import MAX_RECORD_BYTES, Batch, Parser


class _UnusualError(Exception):
    """Each record needs a look of its own."""


def from_table(table: pa.RecordBatch, parser: Parser, first_row: int) -> Iterator[Batch]:
    columns = {}
    for name, place in parser.find_columns(table.schema.names).items():
        column = table.column(place)
        columns[name] = (
            column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        )
    return from_columns(columns, replace(parser, cells=True), first_row + np.arange(len(table)))


def from_columns(
    columns: Mapping[str, pa.Array], parser: Parser, positions: Array
) -> Iterator[Batch]:
    """The same result as `parser.from_rows`."""
    try:
        return iter([Batch(_documents(columns, parser, positions))])
    except (_UnusualError, pa.ArrowException):
        values = zip(*map(_python_values, columns.values()), strict=True)
        records = (dict(zip(columns, row, strict=True)) for row in values)
        return parser.from_rows(zip(positions.tolist(), records, strict=True))


def _documents(columns: Mapping[str, pa.Array], parser: Parser, positions: Array) -> pa.RecordBatch:
    for column in columns.values():
        column.validate(full=True)  # Arrow's readers let invalid UTF-8 through.
    ids = columns.get(parser.id_field)
    if ids is None:
        ids = pc.binary_join_element_wise(parser.file, pa.array(positions).cast(pa.string()), ":")
    _expect(not ids.null_count and (_is_text(ids.type) or pa.types.is_integer(ids.type)))

    parts = [columns[name] for name in parser.layout.text_field]
    _expect(all(_is_text(part.type) for part in parts))
    text, *more = (part.cast(pa.large_string()).fill_null("") for part in parts)
    if more:
        text = pc.binary_join_element_wise(text, *more, pa.scalar("\n", pa.large_string()))
    _expect(text.nbytes <= MAX_RECORD_BYTES)

    lists = [_label_lists(columns.get(name, pa.nulls(len(ids)))) for name in parser.label_fields]
    _expect(not lists or lists[1].null_count == len(ids))  # No document is partly checked.
    kept = [json_text.encode(columns[name]) for name in parser.layout.keep_field]
    return pa.record_batch([ids, text, *lists, *kept], parser.schema.names).cast(parser.schema)


def _label_lists(lists: pa.Array) -> pa.Array:
    """Each sorted, with no repeat."""
    if lists.null_count == len(lists):
        return pa.nulls(len(lists), LABEL_LIST)
    _expect(pa.types.is_list(lists.type) and _is_text(lists.type.value_type))
    labels, rows = lists.flatten(), lists.value_parent_indices()
    _expect(not labels.null_count and not pc.equal(labels, "").true_count)
    if pc.and_(pc.equal(rows[1:], rows[:-1]), pc.less_equal(labels[1:], labels[:-1])).true_count:
        return pa.array([each and sorted(set(each)) for each in lists.to_pylist()], LABEL_LIST)
    return lists


def _expect(usual: bool) -> None:
    if not usual:
        raise _UnusualError


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _python_values(column: pa.Array) -> list[Any]:
    if not _is_text(column.type):
        return list(column.to_pylist())
    encoded = column.cast(pa.large_binary()).to_pylist()
    return [value if value is None else value.decode(errors="surrogateescape") for value in encoded]
