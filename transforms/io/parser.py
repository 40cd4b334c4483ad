"""What makes a record a document, whatever format it came in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ssokse.errors import DataError
from ssokse.layout import Format, Layout
from transforms.io import json_text, label_values
from transforms.io.fields import ABSENT, look_up, named_fields, partitions, plain, value_of
from transforms.io.json_text import Number
from transforms.io.records import (
    BATCH_BYTES,
    KEPT,
    LABEL_COLUMNS,
    MAX_RECORD_BYTES,
    RANDOM,
    SHEET_DRAW,
    TEXT_COLUMNS,
    TOO_LONG,
    WHOLE_RECORD,
    Batch,
    Origin,
    Problem,
    Record,
    Rejection,
    Row,
    undecodable,
)

RECORD_OVERHEAD = 200  # Counted for each record, so that a batch of empty ones is bounded too.
REMEMBERED_CELLS = 4096  # Label cells. The common ones repeat, and rare ones must not pile up.
_TEXT_OR_NULL = {str, type(None)}


class _Labels(NamedTuple):
    """`label_values.Said`, in UTF-8."""

    labels: list[bytes] | None
    not_labels: list[bytes] | None
    origin: Origin


@dataclass(frozen=True)
class Parser:
    layout: Layout
    labelled: bool  # Whether labels are read.
    file: str = ""  # Empty for records that a program hands over,
    format: Format | None = None  # which have no format either.
    unit: str = "row"
    sheet: bool = False  # Whether the records are the rows of a review sheet.
    numeric_partitions: frozenset[str] = frozenset()

    @property
    def id_field(self) -> str:
        return self.layout.id_field or "id"

    @cached_property
    def label_fields(self) -> tuple[str, ...]:
        if not self.labelled:
            return ()
        return self.layout.label_columns or (self.layout.label_field, self.layout.not_label_field)

    @cached_property
    def fields(self) -> list[str]:
        layout = self.layout
        wanted = self.id_field, *layout.text_field, *self.label_fields, *layout.keep_field
        return list(dict.fromkeys((*wanted, SHEET_DRAW) if self.sheet else wanted))

    @cached_property
    def named_fields(self) -> frozenset[str]:
        return frozenset(named_fields(self.layout, self.labelled))

    @cached_property
    def partitions(self) -> dict[str, str | int | None]:
        """Fields that every record of the file has. A folder's name is no record's own id."""
        numeric = self.numeric_partitions.difference(self.label_fields, self.layout.text_field)
        return {
            name: int(value) if value and name in numeric else value
            for name, value in partitions(self.file).items()
            if name != self.id_field
        }

    @cached_property
    def schema(self) -> pa.Schema:
        """That of `from_rows`. Arrow's own columns are kept with the types that they have."""
        columns = TEXT_COLUMNS | LABEL_COLUMNS if self.labelled else TEXT_COLUMNS
        kept = [WHOLE_RECORD] if self.layout.keep_all_fields else self.layout.keep_field
        return pa.schema(columns | {KEPT + name: json_text.JSON for name in kept})

    def find_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Where a table has each field. An exact name wins over one in another case or padded."""
        if self.labelled:
            self._refuse_own_output(header, f"{self.file}: ")
        places, names = {}, [plain(cell) for cell in header]
        for name in self.fields:
            wanted = plain(name)
            alike = [place for place, each in enumerate(names) if each == wanted]
            found = [place for place in alike if header[place] == name] or alike
            if len(found) > 1:
                raise DataError(f"{self.file} has {len(found)} columns named {name!r}")
            if found:
                places[name] = found[0]
        return places

    def require(self, found: Iterable[str], header: Iterable[str]) -> None:
        """Refuse a table that lacks the text, or an id that a flag names."""
        present = {*found, *self.partitions}
        for name in filter(None, (*self.layout.text_field, self.layout.id_field)):
            if name not in present:
                raise DataError(f"{self.file} has {self.lacking(name, header)}")

    def lacking(self, name: str, found: Iterable[str]) -> str:
        listed = ", ".join(repr(each[:40]) for each in list(found)[:20])
        flag = "--text-field" if name in self.layout.text_field else "--id-field"
        return f"no field {name!r} (found: {listed}); name the right one with {flag}"

    def from_rows(self, rows: Iterable[Row]) -> Iterator[Batch]:
        """The definition: each record is checked alone, so a bad one costs only itself."""
        documents: list[tuple[Any, ...]] = []
        rejected: list[Rejection] = []
        unseen, size = self.named_fields, 0
        for position, record in rows:
            if self.partitions and isinstance(record, Mapping):
                record = {**record, **{k: v for k, v in self.partitions.items() if k not in record}}
            if unseen:
                unseen = frozenset(name for name in unseen if look_up(record, name) is ABSENT)
            try:
                documents.append(self._document(position, record))
                size += sum([len(value) for value in documents[-1] if type(value) is bytes])
            except DataError as error:
                rejected.append(self._rejection(position, record, str(error)))
            except UnicodeError:
                rejected.append(self._rejection(position, record, self._undecodable))
            size += RECORD_OVERHEAD
            if size >= BATCH_BYTES:
                yield self._batch(documents, rejected, unseen)
                documents, rejected, size = [], [], 0
        if size:
            yield self._batch(documents, rejected, unseen)

    def _batch(
        self, documents: list[tuple[Any, ...]], rejected: list[Rejection], unseen: frozenset[str]
    ) -> Batch:
        columns = list(zip(*documents, strict=True)) or [()] * len(self.schema)
        table = pa.record_batch(columns, schema=self.schema)
        return Batch(table, rejected, found=self.named_fields - unseen)

    def _document(self, position: int, record: Record) -> tuple[Any, ...]:
        """Strings are encoded here, which refuses those that were not decoded whole."""
        if isinstance(record, Problem):
            raise DataError(record.reason)
        key = self._id(position, record)
        document: list[Any] = [key.encode(), self._text(record)]
        if self.labelled:
            labels, not_labels, origin = self._labels(record)
            if self.sheet:
                is_random = plain(record.get(SHEET_DRAW, "")) == RANDOM
                origin = Origin.RANDOM_ANSWER if is_random else Origin.ANSWER
            document += labels, not_labels, int(origin), self.file, self.unit, position
        if self.layout.keep_all_fields:
            if self.id_field == "id" and record.get("id") is None:
                record = {**record, "id": key}
            document.append(json_text.encode_value(record).encode())
        for name in self.layout.keep_field:
            document.append(json_text.encode_value(value_of(record, name)).encode())
        return tuple(document)

    def _id(self, position: int, record: Mapping[str, Any]) -> str:
        key = _value(record, self.id_field)
        if key is None:
            if self.layout.id_field or not self.file:
                raise DataError(f"the record has no {self.id_field!r}")
            return f"{self.file}:{position}"
        if isinstance(key, bool | list | dict):
            raise DataError(f"{self.id_field!r} must be text or a number")
        return str(key)

    def _text(self, record: Mapping[str, Any]) -> bytes:
        names, parts = self.layout.text_field, []
        for name in names:
            part = _value(record, name)
            if part is not None and (isinstance(part, Number) or not isinstance(part, str)):
                raise DataError(f"{name!r} must be text")
            parts.append(part or "")
        # A JSON file leaves out what is null, so its reader judges a record without a text.
        may_be_absent = self.format == Format.JSONL
        if not (any(parts) or may_be_absent) and all(look_up(record, n) is ABSENT for n in names):
            raise DataError(f"the record has no {names[0]!r}")
        text = "\n".join(parts).encode()
        if len(text) > MAX_RECORD_BYTES:
            raise DataError(TOO_LONG)
        return text

    def _labels(self, record: Mapping[str, Any]) -> _Labels:
        if "status" in record:  # A table's header has been looked at, but JSON has none.
            self._refuse_own_output(record)
        values = [_value(record, name) for name in self.label_fields]
        if _TEXT_OR_NULL.issuperset(map(type, values)):
            return self._remembered_labels(*values)
        return self._parsed_labels(*values)

    @cached_property
    def _remembered_labels(self) -> Callable[..., _Labels]:
        return lru_cache(REMEMBERED_CELLS)(self._parsed_labels)

    def _parsed_labels(self, *values: Any) -> _Labels:
        layout = self.layout
        if layout.label_columns:
            ticks = dict(zip(layout.label_columns, values, strict=True))
            said = label_values.from_ticks(ticks, layout)
        else:
            said = label_values.from_fields(values[0], values[1], layout)
        return _Labels(_encoded(said.labels), _encoded(said.not_labels), said.origin)

    def _refuse_own_output(self, header: Iterable[str], place: str = "") -> None:
        if self.sheet or self.layout.trust_annotations or self.layout.label_columns:
            return
        # The columns that `annotate` writes beside its labels, in CSV and in a flat table.
        beside = {"labels": {"status", "label_scores"}, "label": {"status", "score"}}
        ours = beside.get(self.layout.label_field)
        if ours and ours <= set(map(plain, header)):
            raise DataError(place + label_values.OWN_OUTPUT)

    @property
    def _undecodable(self) -> str:
        if self.format in (None, Format.PARQUET, Format.XLSX):  # No --encoding applies to these.
            return "the record holds text that is not valid Unicode"
        return undecodable(self.layout.encoding)

    def _rejection(self, position: int, record: Record, reason: str) -> Rejection:
        if isinstance(record, Problem):
            labelled = self.labelled and record.labelled
        else:
            values = (value_of(record, name) for name in self.label_fields)
            labelled = any(value is not None and str(value).strip() for value in values)
        return Rejection(self.file, position, self.unit, reason, labelled)


def _encoded(labels: list[str] | None) -> list[bytes] | None:
    return None if labels is None else [label.encode() for label in labels]


def _value(record: Mapping[str, Any], name: str) -> Any:
    value = record.get(name)
    if value is None and "." in name:
        value = value_of(record, name)
    if value is None or type(value) is str:
        return value
    if isinstance(value, float) and value != value:  # pandas' NaN is a null.
        return None
    return value.decode() if isinstance(value, bytes) else value
