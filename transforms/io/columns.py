"""Records that Arrow has parsed, checked a column at a time unless something is unusual."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.layout import EmptyLabels, Format
from ssokse.native.arrays import Array
from transforms.io.fields import look_up_column
from transforms.io.label_values import BITS
from transforms.io.parser import Parser
from transforms.io.records import (
    KEPT,
    LABEL_COLUMNS,
    MAX_RECORD_BYTES,
    TEXT_COLUMNS,
    Batch,
    Origin,
    Problem,
    Record,
)

Columns = Mapping[str, pa.Array]


class _UnusualError(Exception):
    """Each record needs a look of its own."""


def wanted_columns(table: pa.RecordBatch | pa.Table, parser: Parser) -> Columns:
    """The parser's fields that the table has. One that lacks the text is refused."""
    header = table.schema.names
    everything = dict(zip(header, table.columns, strict=True))
    columns = {name: table.column(place) for name, place in parser.find_columns(header).items()}
    for name in parser.fields:
        if name not in columns and (nested := look_up_column(everything, name)) is not None:
            columns[name] = nested
    parser.require(columns, header)
    return columns


def from_table(table: pa.RecordBatch, parser: Parser, first_row: int) -> Iterator[Batch]:
    columns, kept = wanted_columns(table, parser), None
    if parser.layout.keep_all_fields:
        kept = dict(zip(table.schema.names, table.columns, strict=True))
        for name, column in partition_columns(parser, len(table)).items():
            kept.setdefault(name, column)
    return from_columns(columns, parser, first_row + np.arange(len(table)), kept)


def from_columns(
    columns: Columns, parser: Parser, positions: Array, kept: Columns | None = None
) -> Iterator[Batch]:
    """The same documents as `parser.from_rows`, and kept columns with their own types.

    `columns` are the wanted fields that the records have. `kept` replaces the named kept fields.
    """
    count, layout = len(positions), parser.layout
    columns = {**partition_columns(parser, count), **columns}
    if kept is None:
        # JSON's fields go to a table as text. A column of no type fits any other file's.
        absent = pa.nulls(count, pa.string() if parser.format == Format.JSONL else pa.null())
        kept = {name: columns.get(name, absent) for name in layout.keep_field}
    found = parser.named_fields.intersection(columns)
    try:
        for column in (*columns.values(), *kept.values()):
            column.validate(full=True)  # Arrow's readers let invalid UTF-8 through.
        batches = [Batch(_documents(columns, parser, positions))]
    except (_UnusualError, pa.ArrowException):
        batches = _row_by_row(columns, kept, parser, positions)

    start = 0
    for batch in batches:
        rows = slice(start, start + len(batch.documents) + len(batch.rejected))
        documents, start = batch.documents, rows.stop
        for name, column in kept.items():
            column = column[rows]
            if batch.rejected:
                refused = [rejection.position for rejection in batch.rejected]
                column = column.filter(~np.isin(positions[rows], refused))
            documents = documents.append_column(KEPT + name, column)
        yield Batch(documents, batch.rejected, found=found)


def partition_columns(parser: Parser, count: int) -> dict[str, pa.Array]:
    columns = {}
    for name, value in parser.partitions.items():
        numeric = name in parser.numeric_partitions and not isinstance(value, str)
        kind = pa.int64() if numeric else pa.string()
        columns[name] = pa.repeat(pa.scalar(value, kind), count)
    return columns


def positional_ids(parser: Parser, positions: Array) -> pa.Array:
    return pc.binary_join_element_wise(parser.file, pa.array(positions).cast(pa.string()), ":")


def _documents(columns: Columns, parser: Parser, positions: Array) -> pa.RecordBatch:
    columns = {name: _decoded(column) for name, column in columns.items()}
    count = len(positions)
    ids = columns.get(parser.id_field)
    if ids is None:
        _expect(not parser.layout.id_field)
        ids = positional_ids(parser, positions)
    _expect(not ids.null_count and (is_text(ids.type) or pa.types.is_integer(ids.type)))

    parts = [columns.get(name, pa.nulls(count, pa.string())) for name in parser.layout.text_field]
    _expect(all(is_text(part.type) for part in parts))
    text, *more = (part.cast(pa.large_string()).fill_null("") for part in parts)
    if more:
        text = pc.binary_join_element_wise(text, *more, pa.scalar("\n", pa.large_string()))
    _expect(text.nbytes <= MAX_RECORD_BYTES)
    if not parser.labelled:
        return pa.record_batch([ids, text], list(TEXT_COLUMNS)).cast(pa.schema(TEXT_COLUMNS))

    _expect(not parser.layout.label_columns)
    labels, not_labels = (columns.get(name, pa.nulls(count)) for name in parser.label_fields)
    _expect(not_labels.null_count == count)  # No document is partly checked.
    said = [_label_lists(labels, parser), pa.nulls(count)]
    where = [pa.repeat(each, count) for each in (int(Origin.LIST), parser.file, parser.unit)]
    schema = pa.schema(TEXT_COLUMNS | LABEL_COLUMNS)
    return pa.record_batch([ids, text, *said, *where, positions], schema.names).cast(schema)


def _label_lists(lists: pa.Array, parser: Parser) -> pa.Array:
    """Each sorted, with no repeat."""
    if lists.null_count == len(lists):
        return pa.nulls(len(lists), LABEL_LIST)
    _expect(pa.types.is_list(lists.type) and is_text(lists.type.value_type))
    labels, rows = lists.flatten(), lists.value_parent_indices()
    special = pa.array(["", *BITS, *parser.layout.null_labels], labels.type)
    _expect(not labels.null_count and not pc.is_in(labels, special).true_count)
    if pc.and_(pc.equal(rows[1:], rows[:-1]), pc.less_equal(labels[1:], labels[:-1])).true_count:
        lists = pa.array([each and sorted(set(each)) for each in lists.to_pylist()], LABEL_LIST)
    if parser.layout.empty_labels == EmptyLabels.UNLABELLED:
        lists = pc.if_else(pc.equal(lists.value_lengths(), 0), None, lists)
    return lists


def _row_by_row(columns: Columns, kept: Columns, parser: Parser, positions: Array) -> list[Batch]:
    values = zip(*map(_python_values, columns.values()), strict=True)
    records: list[Record] = [dict(zip(columns, row, strict=True)) for row in values]
    for name, column in kept.items():
        if not _is_valid(column):
            for row in range(len(column)):
                if not _is_valid(column[row : row + 1]):
                    records[row] = Problem(f"{name!r} is not valid Unicode", labelled=True)
    plain = replace(parser, layout=replace(parser.layout, keep_field=(), keep_all_fields=False))
    return list(plain.from_rows(zip(positions.tolist(), records, strict=True)))


def _expect(usual: bool) -> None:
    if not usual:
        raise _UnusualError


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _python_values(column: pa.Array) -> list[Any]:
    column = _decoded(column)
    if not is_text(column.type):
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    encoded = column.cast(pa.large_binary()).to_pylist()
    return [value if value is None else value.decode(errors="surrogateescape") for value in encoded]
