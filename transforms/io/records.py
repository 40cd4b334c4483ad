"""What makes a record a document, whatever format it came in."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.errors import DataError
from ssokse.layout import Layout
from transforms.io import json_text
from transforms.io.cells import SEPARATOR, labels_in_cell
from transforms.io.json_text import Number
from transforms.io.sources import Piece

MAX_RECORD_BYTES = 32 << 20
TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
BATCH_BYTES = 4 << 20
KEPT = "kept:"  # Prefix of the columns that are carried to the output, as JSON text.


class Problem(NamedTuple):
    """Stands in for a record that could not be parsed."""

    reason: str
    labelled: bool = False


class Rejection(NamedTuple):
    file: str
    position: int
    unit: str  # "byte", counted from 0, or "row", counted from 1
    reason: str
    labelled: bool

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.position}: {self.reason}"


Record = Mapping[str, Any] | Problem
Row = tuple[int, Record]


class Place(NamedTuple):
    """A batch's place in its piece. The last batch is empty and only marks the end."""

    piece: Piece
    number: int
    last: bool


@dataclass
class Batch:
    """Documents (id, text, any labels, any kept fields) and the records refused among them."""

    documents: pa.RecordBatch
    rejected: list[Rejection] = field(default_factory=list)
    place: Place | None = None  # Set by `ReadDocuments`, for the step that writes shards.


def undecodable(encoding: str) -> str:
    return f"the text is not valid {encoding}; if the file has another encoding, pass --encoding"


@dataclass(frozen=True)
class Parser:
    layout: Layout
    labelled: bool  # Whether labels are read.
    file: str = ""
    unit: str = "row"
    cells: bool = False  # In a table, one string holds all of a document's labels.

    @property
    def id_field(self) -> str:
        return self.layout.id_field or "id"

    @property
    def label_fields(self) -> tuple[str, ...]:
        return (self.layout.label_field, self.layout.not_label_field) if self.labelled else ()

    @property
    def fields(self) -> list[str]:
        layout = self.layout
        wanted = self.id_field, *layout.text_field, *self.label_fields, *layout.keep_field
        return list(dict.fromkeys(wanted))

    @property
    def schema(self) -> pa.Schema:
        columns = {"id": pa.string(), "text": pa.large_string()}
        columns |= dict.fromkeys(["labels", "not_labels"] * self.labelled, LABEL_LIST)
        return pa.schema(columns | {KEPT + name: pa.string() for name in self.layout.keep_field})

    def find_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Where a table has each field. An exact name wins over one in another case or padded."""
        places = {}
        for name in self.fields:
            alike = [n for n, cell in enumerate(header) if plain(cell) == plain(name)]
            found = [n for n in alike if header[n] == name] or alike
            if len(found) > 1:
                raise DataError(f"{self.file} has {len(found)} columns named {name!r}")
            if found:
                places[name] = found[0]
            elif name in (*self.layout.text_field, *self.layout.keep_field, self.layout.id_field):
                raise self.missing(name, header)
        return places

    def missing(self, name: str, found: Iterable[str]) -> DataError:
        listed = ", ".join(repr(each[:40]) for each in list(found)[:20])
        flag = "; name the right one with --text-field" * (name in self.layout.text_field)
        return DataError(f"{self.file} has no field {name!r} (found: {listed}){flag}")

    def from_rows(self, rows: Iterable[Row]) -> Iterator[Batch]:
        """The definition: each record is checked alone, so a bad one costs only itself."""
        documents: list[tuple[Any, ...]] = []
        rejected: list[Rejection] = []
        size = 0
        for position, record in rows:
            try:
                documents.append(self._document(position, record))
                size += len(documents[-1][1])
            except DataError as error:
                rejected.append(self._rejection(position, record, str(error)))
            except UnicodeError:
                reason = undecodable(self.layout.encoding)
                rejected.append(self._rejection(position, record, reason))
            size += 200  # So that a batch of empty or rejected records is bounded too.
            if size >= BATCH_BYTES:
                yield self._batch(documents, rejected)
                documents, rejected, size = [], [], 0
        if size:
            yield self._batch(documents, rejected)

    def _batch(self, documents: list[tuple[Any, ...]], rejected: list[Rejection]) -> Batch:
        columns = list(zip(*documents, strict=True)) or [()] * len(self.schema)
        return Batch(pa.record_batch(columns, schema=self.schema), rejected)

    def _document(self, position: int, record: Record) -> tuple[Any, ...]:
        if isinstance(record, Problem):
            raise DataError(record.reason)
        layout, key = self.layout, _value(record, self.id_field)
        if key is None and (layout.id_field or not self.file):
            raise DataError(f"the record has no {self.id_field!r}")
        if isinstance(key, bool | list | dict):
            raise DataError(f"{self.id_field!r} must be text or a number")
        if not any(name in record for name in layout.text_field):
            raise DataError(f"the record has no {layout.text_field[0]!r}")
        parts = [_value(record, name) for name in layout.text_field]
        for name, part in zip(layout.text_field, parts, strict=True):
            if part is not None and (isinstance(part, Number) or not isinstance(part, str)):
                raise DataError(f"{name!r} must be text")
        text = "\n".join([part or "" for part in parts]).encode()
        if len(text) > MAX_RECORD_BYTES:
            raise DataError(TOO_LONG)
        lists = [self._labels(_value(record, name), name) for name in self.label_fields]
        if lists and lists[1] is not None:
            lists[0] = lists[0] or []
            for label in set(lists[0] or ()) & set(lists[1]):
                raise DataError(f"the label {label.decode()!r} both applies and does not")
        kept = [json_text.encode_value(record.get(name)).encode() for name in layout.keep_field]
        key = f"{self.file}:{position}" if key is None else str(key)
        return key.encode(), text, *lists, *kept  # Encoding has refused any surrogate.

    def _labels(self, value: Any, name: str) -> list[bytes] | None:
        separator = self.layout.label_separator
        if isinstance(value, str) and not isinstance(value, Number) and (self.cells or separator):
            value = labels_in_cell(value, separator or SEPARATOR)
        elif self.cells and isinstance(value, numbers.Real):
            value = [int(value) if value == int(value) else value]  # type: ignore[call-overload]
        if value is None:
            return None
        if not isinstance(value, list | tuple | set | np.ndarray):
            raise DataError(f"{name!r} must be a list; for one string, pass --label-separator")
        if not all(
            isinstance(x, str | numbers.Integral) and not isinstance(x, bool) and x != ""
            for x in value
        ):
            raise DataError(f"each of {name!r} must be text or a number, and not empty")
        return sorted({str(label).encode() for label in value})

    def _rejection(self, position: int, record: Record, reason: str) -> Rejection:
        if isinstance(record, Problem):
            labelled = self.labelled and record.labelled
        else:
            values = (record.get(name) for name in self.label_fields)
            labelled = any(value is not None and str(value).strip() for value in values)
        return Rejection(self.file, position, self.unit, reason, labelled)


def plain(name: str) -> str:
    return name.strip().strip('\ufeff"').casefold()


def _value(record: Mapping[str, Any], name: str) -> Any:
    value = record.get(name)
    if isinstance(value, float) and value != value:  # pandas writes NaN for a missing value.
        return None
    return value.decode() if isinstance(value, bytes) else value
