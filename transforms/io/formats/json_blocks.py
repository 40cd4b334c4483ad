"""A block of JSON Lines: parsed whole into columns, or by `json` if it is unusual."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.errors import DataError
from ssokse.native.arrays import Array
from transforms.io import json_members, json_text
from transforms.io.columns import Columns, from_columns, partition_columns, positional_ids
from transforms.io.fields import ABSENT, look_up, look_up_column, outer_names, value_of
from transforms.io.formats.json_shapes import BLANK, MAX_DEPTH, OBJECT, TOO_DEEP, line_kinds
from transforms.io.formats.json_strings import string_table
from transforms.io.parser import Parser
from transforms.io.records import WHOLE_RECORD, Batch, Problem, Row, undecodable

SURELY_MISNAMED = 20  # Records in a row without the text, which chance nulls do not explain.
SEVERAL = 3  # Texts in a bad line. Two may be only a record that was cut short, and the next.
# An escaped backslash or a surrogate pair, which stay; or half a pair, as when an emoji is cut.
_SURROGATES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


class BlockReader:
    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.id_types = [pa.string(), pa.int64()]  # The one that last worked comes first.
        layout = parser.layout
        read = parser.id_field, *layout.text_field, *parser.label_fields, *parser.partitions
        self.only_kept = [name for name in layout.keep_field if name not in read]
        self.cut_out: list[str] = []  # Those, once one of them has proved not to be a string.
        self.fields_beside_text: set[str] = set()  # Those of the records that had a text.
        self.sound_block = b""  # The last that Arrow read, whose records all had one.

    def read(self, block: bytes, bounds: Array, positions: Array) -> Iterator[Batch]:
        kinds = line_kinds(np.frombuffer(block, np.uint8), bounds)
        lines = np.flatnonzero(kinds != BLANK)
        if (
            len(lines)
            and kinds.max() == OBJECT
            and (columns := self._columns(block, bounds[lines]))
        ):
            self.sound_block = block
            if not self.parser.layout.keep_all_fields:
                return from_columns(columns, self.parser, positions[lines])
            if whole := self._whole_records(block, bounds, lines, positions[lines], columns):
                return from_columns(columns, self.parser, positions[lines], whole)

        texts = (block[bounds[line] : bounds[line + 1]] for line in lines)
        parsed = [
            _Line(position, text, self._value(text, kind))
            for position, text, kind in zip(
                positions[lines].tolist(), texts, kinds[lines], strict=True
            )
        ]
        return self.parser.from_rows(self._rows([x for x in parsed if x.value is not ABSENT]))

    def _columns(self, block: bytes, starts: Array) -> Columns | None:
        """The wanted fields that occur, or None unless Arrow is sure to read what `json` would."""
        parser, count = self.parser, len(starts)
        if not _is_utf8(block):  # Neither parser checks the fields that it skips.
            return None
        table = self._parsed(block, starts)
        if table is None and self.cut_out != self.only_kept:
            self.cut_out = self.only_kept
            table = self._parsed(block, starts)
        if table is None or len(table) != count or table.column(0).num_chunks != 1:
            return None
        everything = {name: table[name].chunk(0) for name in table.schema.names}
        columns = {}
        for name in self._arrow_fields:
            column = look_up_column(everything, name)
            # Arrow does not tell a null from a field that is missing, or is somewhere else.
            if column is None or (column.null_count and ("." in name or name in parser.partitions)):
                if name in parser.partitions and _key(name) not in block:
                    continue
                return None
            if column.null_count < count or (name in parser.named_fields and _key(name) in block):
                columns[name] = column
        texts = (columns.get(name) for name in parser.layout.text_field)
        if not any(text is not None and not text.null_count for text in texts):
            return None
        ids = columns.get(parser.id_field)
        if (
            ids is not None
            and ids.type == pa.int64()
            and 0 in ids.to_numpy(False)
            and b"-0" in block
        ):
            return None  # Nor does it tell -0 from 0.
        if not self.cut_out:
            return columns
        kept = json_members.columns_at(block, self.cut_out)
        return None if kept is None else columns | kept

    @property
    def _arrow_fields(self) -> list[str]:
        return [name for name in self.parser.fields if name not in self.cut_out]

    def _parsed(self, block: bytes, starts: Array) -> pa.Table | None:
        parser, names = self.parser, self._arrow_fields
        if not any("." in name for name in names):
            numbers = {parser.id_field}.difference(parser.layout.keep_field)  # Kept, it is no text.
            table = string_table(block, starts, names, numbers)
            if table and all(table[name].null_count == len(table) for name in parser.label_fields):
                return table
        types = dict.fromkeys(names, pa.string())
        types |= dict.fromkeys(parser.label_fields, LABEL_LIST)
        sizes = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        for _ in self.id_types:
            schema = _schema(types | {parser.id_field: self.id_types[0]}, block)
            rules = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            try:
                return pa.json.read_json(pa.BufferReader(block), sizes, rules)
            except pa.ArrowInvalid:
                self.id_types.reverse()
        return None

    def _whole_records(
        self, block: bytes, bounds: Array, lines: Array, positions: Array, columns: Columns
    ) -> Columns | None:
        """Each line as it stands, with the fields that `Parser` would add. None if unsure."""
        parser = self.parser
        added = partition_columns(parser, len(lines))
        if any(_key(name) in block for name in added):
            return None
        offsets = pa.py_buffer(bounds.astype(np.int32))
        records = pa.StringArray.from_buffers(len(bounds) - 1, offsets, pa.py_buffer(block))
        records = pc.ascii_trim_whitespace(records.take(lines))
        if parser.id_field == "id":
            if "id" in columns and columns["id"].null_count:
                return None
            if "id" not in columns:
                if _key("id") in block:
                    return None
                added["id"] = positional_ids(parser, positions)
        if added:
            records = json_text.with_members(records, added)
        return {WHOLE_RECORD: pa.ExtensionArray.from_storage(json_text.JSON, records)}

    def _value(self, line: bytes, kind: int) -> Any:
        """The line's JSON value, a `_Malformed`, or ABSENT if it is blank."""
        encoding = self.parser.layout.encoding
        if kind == TOO_DEEP:
            return _Malformed(f"the record is nested deeper than the limit of {MAX_DEPTH} levels")
        try:
            text = line.decode().lstrip("\ufeff")
            if "\\u" in text:
                text = _SURROGATES.sub(lambda found: found[1] or "\ufffd", text)
            return json_text.DECODER.decode(text) if text.strip() else ABSENT
        except UnicodeError:
            return _Malformed(undecodable(encoding))
        except json.JSONDecodeError as error:
            if line.count(b"\0") > len(line) // 4 and line.strip(b"\0\r\n"):  # As in UTF-16.
                return _Malformed(undecodable(encoding))
            fault, runs_on = error.msg.removesuffix(" at"), error.msg == "Extra data"
            reason = f"the line is not valid JSON: {fault} at column {error.colno}"
            if runs_on or line.strip() in (b"[", b"{"):
                reason += "; JSON Lines has one whole object a line"
            return _Malformed(reason, one_record=not runs_on and line.lstrip().startswith(b"{"))

    def _rows(self, lines: list["_Line"]) -> Iterator[Row]:
        """Spark leaves out a field that is null, so a record may lack its text and be sound.

        It is, if it has no field that the records with a text lack: that field might be the text.
        """
        parser, names = self.parser, self.parser.layout.text_field
        lacking = {}
        for line in lines:
            if isinstance(line.value, dict):
                if all(look_up(line.value, name) is ABSENT for name in names):
                    lacking[line.position] = line.value
                else:
                    self.fields_beside_text.update(line.value)
        if lacking:  # Arrow skipped the other fields, so its first record speaks for them.
            first = self.sound_block.lstrip().partition(b"\n")[0]
            self.fields_beside_text.update(json_text.DECODER.decode(first.decode() or "{}"))
        if not self.fields_beside_text and len(lacking) >= SURELY_MISNAMED:
            found = dict.fromkeys(name for record in lacking.values() for name in record)
            raise DataError(f"{parser.file} has {parser.lacking(names[0], found)}")

        usual = self.fields_beside_text and self.fields_beside_text | outer_names(parser.fields)
        for line in lines:
            value = line.value
            if isinstance(value, _Malformed):
                reason = value.reason
            elif not isinstance(value, dict):
                reason = "the line is not a JSON object"
            elif line.position in lacking and not (usual and usual.issuperset(value)):
                reason = f"the record has {parser.lacking(names[0], value)}"
            elif isinstance(value_of(value, names[0]), list | dict):
                reason = f"{names[0]!r} must be text"
            else:
                yield line.position, value
                continue
            if self._holds_many(line, alone=len(lines) == 1 and not self.sound_block):
                raise DataError(
                    f"{parser.file}, {parser.unit} {line.position} seems to hold many records "
                    f"({reason}); write an object a line or an array of objects, as pandas does "
                    'with orient="records"'
                )
            yield line.position, Problem(reason, self._mentions_labels(line.text))

    def _holds_many(self, line: "_Line", alone: bool) -> bool:
        """Whether a bad line is {"data": [...]} or its like, which must not count as one record."""
        value, name = line.value, self.parser.layout.text_field[0]
        if isinstance(value, _Malformed) and value.one_record:
            return False
        if line.text.count(_key(name.split(".")[-1])) >= SEVERAL:
            return True
        if not alone or not isinstance(value, list | dict):
            return False
        if isinstance(value, list) or isinstance(value_of(value, name), list | dict):
            return True
        # Rows or objects, in the record or in one of its fields.
        collections = (x for x in (value, *value.values()) if isinstance(x, list | dict))
        members = (list(x.values() if isinstance(x, dict) else x) for x in collections)
        return any(len(x) > 1 and all(isinstance(y, list | dict) for y in x) for x in members)

    def _mentions_labels(self, line: bytes) -> bool:
        names = (re.escape(name.split(".")[-1].encode()) for name in self.parser.label_fields)
        return bool(re.search(rb'(%b)"\s*:\s*(?!null|\s)' % b"|".join(names), line))


@dataclass(frozen=True)
class _Malformed:
    reason: str
    one_record: bool = True  # Whether the line is surely no more than that.


class _Line(NamedTuple):
    position: int
    text: bytes
    value: Any


def _is_utf8(block: bytes) -> bool:
    """Arrow checks several times faster than Python decodes."""
    offsets = pa.py_buffer(np.array([0, len(block)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(block)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _key(name: str) -> bytes:
    return json.dumps(name, ensure_ascii=False).encode()


def _schema(types: dict[str, pa.DataType], block: bytes) -> pa.Schema:
    """A dotted name is asked for as nested objects, unless the block has it as one key."""
    members: dict[str, pa.DataType] = {}
    nested: dict[str, dict[str, pa.DataType]] = {}
    for name, kind in types.items():
        outer, dot, inner = name.partition(".")
        if dot and _key(name) not in block:
            nested.setdefault(outer, {})[inner] = kind
        else:
            members[name] = kind
    for outer, inner_types in nested.items():
        members.setdefault(outer, pa.struct(_schema(inner_types, block)))
    return pa.schema(members)
