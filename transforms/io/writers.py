"""Annotations, with the input's kept fields, as JSON Lines, CSV or Parquet."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import IO, Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ssokse.errors import UsageError
from ssokse.layout import Layout
from transforms.io import json_members, json_text
from transforms.io.cells import as_cell, csv_text, label_cell
from transforms.io.records import WHOLE_RECORD

Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Shape:
    """What a shard looks like."""

    layout: Layout  # Which says what is kept of the input.
    flat: bool = False  # Whether each label of a document has a row of its own.


def kept_name(name: str, ours: Collection[str], layout: Layout) -> str:
    """What the output calls a kept field. One that is the record's id takes the place of ours."""
    if name not in ours or (name == "id" and layout.id_field in (None, "id")):
        return name
    if not layout.keep_prefix:
        raise UsageError(
            f"cannot keep the field {name!r}, as the output has one of that name; "
            f"with --keep-prefix set to 'input_' it is kept as 'input_{name}'"
        )
    return layout.keep_prefix + name


def renamed(kept: Mapping[str, Any], ours: Collection[str], layout: Layout) -> dict[str, Any]:
    names = [kept_name(name, ours, layout) for name in kept]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"two kept fields would be named {name!r}; use another --keep-prefix")
    return dict(zip(names, kept.values(), strict=True))


def by_field(kept: Mapping[str, pa.Array]) -> Columns:
    """Kept columns, with a whole record taken apart into its fields."""
    return json_text.members_of(kept[WHOLE_RECORD]) if WHOLE_RECORD in kept else dict(kept)


class Writer(ABC):
    def __init__(self, file: BinaryIO, shape: Shape) -> None:
        self.file, self.shape = file, shape

    def write(self, table: pa.RecordBatch, kept: Mapping[str, pa.Array]) -> None:
        """Each row of `table` is the annotation of the document in that row of `kept`."""
        ours = dict(zip(table.schema.names, table.columns, strict=True))
        if self.shape.flat:
            ours, documents = _flattened(ours)
            kept = {name: column.take(documents) for name, column in kept.items()}
        self._write(ours, dict(kept))

    @abstractmethod
    def _write(self, ours: Columns, kept: Columns) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Finish the format, but leave the file open."""


def _or_else(values: pa.Array, others: pa.Array) -> pa.Array:
    """A column of JSON, with the other value wherever the first is null."""
    first, second = json_text.encode(values), json_text.encode(others)
    either = pc.if_else(pc.equal(first, "null"), second, first)
    return pa.ExtensionArray.from_storage(json_text.JSON, either)


class JsonLines(Writer):
    def _write(self, ours: Columns, kept: Columns) -> None:
        members = dict(ours)
        if WHOLE_RECORD in kept:
            if self.shape.layout.id_field in (None, "id"):
                del members["id"]  # A whole record has its own.
            records = self._without_collisions(kept[WHOLE_RECORD].storage, members)
            lines = json_text.with_members(records, members, "\n")
        else:
            for name, column in renamed(kept, ours, self.shape.layout).items():
                members[name] = _or_else(column, ours["id"]) if name == "id" else column
            lines = json_text.encode_objects(members, "\n")
        self.file.write(json_text.string_bytes(lines))

    def _without_collisions(self, records: pa.Array, ours: Collection[str]) -> pa.Array:
        """Records pass through unparsed, unless they so much as mention a name of ours."""
        suspects = pc.match_substring_regex(records, rf'"({"|".join(ours)})"\s*:')
        if not suspects.true_count:
            return records

        @cache  # Most records have the same fields.
        def new_names(*names: str) -> list[str]:
            return list(renamed(dict.fromkeys(names), ours, self.shape.layout))

        mended = []
        for text in records.filter(suspects).to_pylist():
            record = json_members.members(text)
            if not record.keys().isdisjoint(ours):
                record = dict(zip(new_names(*record), record.values(), strict=True))
                text = msgspec.json.encode(record)
            mended.append(text)
        return pc.replace_with_mask(records, suspects, pa.array(mended, pa.string()))


class _Table(Writer):
    """A table states its columns first, but which fields the input has is known only last.

    So with kept fields, batches wait in a temporary file until the shard is whole.
    """

    def __init__(self, file: BinaryIO, shape: Shape) -> None:
        super().__init__(file, shape)
        self.waiting: IO[bytes] | None = None
        self.types: dict[str, pa.DataType] = {}

    @abstractmethod
    def _own_columns(self, ours: Columns) -> Columns: ...

    @abstractmethod
    def _put(self, batch: pa.RecordBatch) -> None: ...

    def _write(self, ours: Columns, kept: Columns) -> None:
        columns = self._own_columns(ours)
        if not kept:
            return self._put(pa.record_batch(columns))
        for name, column in renamed(by_field(kept), columns, self.shape.layout).items():
            if column.type == json_text.JSON:  # Its values may be of any type, row by row.
                column = json_text.as_text(column)
            if name != "id" or not column.null_count:
                columns[name] = column
        for name, column in columns.items():
            self.types[name] = _common_type(self.types.get(name, column.type), column.type)
        self.waiting = self.waiting or tempfile.TemporaryFile()  # noqa: SIM115
        batch = pa.record_batch(columns)
        with pa.ipc.new_stream(self.waiting, batch.schema) as stream:
            stream.write_batch(batch)

    def close(self) -> None:
        for batch in self._waiting_batches():
            found = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = {
                name: _converted(found.get(name, pa.nulls(len(batch))), kind)
                for name, kind in self.types.items()
            }
            self._put(pa.record_batch(columns))

    def _waiting_batches(self) -> Iterator[pa.RecordBatch]:
        if self.waiting:
            with self.waiting as waiting:
                end = waiting.tell()
                waiting.seek(0)
                while waiting.tell() < end:
                    yield from pa.ipc.open_stream(waiting)


class Parquet(_Table):
    writer: pq.ParquetWriter | None = None

    def _own_columns(self, ours: Columns) -> Columns:
        return ours

    def _put(self, batch: pa.RecordBatch) -> None:
        self.writer = self.writer or pq.ParquetWriter(self.file, batch.schema)
        self.writer.write_batch(batch)

    def close(self) -> None:
        super().close()
        if self.writer:
            self.writer.close()


class Csv(_Table):
    started = False

    def _own_columns(self, ours: Columns) -> Columns:
        if self.shape.flat:
            return ours
        given = ours.pop("labels")
        each = {
            name: pa.ListArray.from_arrays(given.offsets, given.values.field(name))
            for name in given.type.value_type.names
        }
        labels = pa.array(map(label_cell, each.pop("label").to_pylist()), pa.string())
        first = {"id": ours.pop("id"), "status": ours.pop("status"), "labels": labels}
        return first | {"label_scores": each.pop("score")} | each | ours

    def _put(self, batch: pa.RecordBatch) -> None:
        cells = (map(as_cell, json_text.as_text(column).to_pylist()) for column in batch.columns)
        header = [] if self.started else [map(as_cell, batch.schema.names)]
        self.file.write(csv_text([*header, *zip(*cells, strict=True)]).encode())
        self.started = True


WRITERS: dict[str, type[Writer]] = {"jsonl": JsonLines, "parquet": Parquet, "csv": Csv}


def _flattened(ours: Columns) -> tuple[Columns, pa.Array]:
    """A row for each label given, or one with no label for a document that got none.

    Also returns the document that each row belongs to.
    """
    lists = ours["labels"]
    counts = lists.value_lengths().to_numpy()
    documents = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
    has_label = counts[documents] > 0
    given = lists.flatten().take(pa.array(np.cumsum(has_label) - 1, mask=~has_label))
    columns = {name: ours[name].take(documents) for name in ("id", "status")}
    columns |= {name: pc.struct_field(given, name) for name in given.type.names}
    return columns, pa.array(documents)


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A type that holds both, as a long holds an int; or else text."""
    try:
        schemas = [pa.schema({"": kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    return json_text.as_text(column) if kind == pa.string() else column.cast(kind)
