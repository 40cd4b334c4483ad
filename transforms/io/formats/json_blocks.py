"""A block of JSON Lines: Arrow parses it whole, and `json` takes any block that is unusual."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.errors import DataError
from ssokse.native.arrays import Array
from transforms.io import json_text
from transforms.io.columns import Columns, from_columns, partition_columns, positional_ids
from transforms.io.fields import ABSENT, look_up, look_up_column, outer_names, value_of
from transforms.io.formats.json_shapes import BLANK, MAX_DEPTH, OBJECT, TOO_DEEP, line_kinds
from transforms.io.parser import Parser
from transforms.io.records import WHOLE_RECORD, Batch, Problem, Record, Row, undecodable

SURELY_MISNAMED = 20  # Records in a row without the text, which chance nulls do not explain.
SEVERAL = 3  # Texts in a line that cannot be parsed. With fewer, it is a record cut short.
# An escaped backslash or a surrogate pair, which stay; or half a pair, as when an emoji is cut.
_SURROGATES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


class BlockReader:
    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.id_types = [pa.string(), pa.int64()]  # The one that last worked comes first.
        self.fields_beside_text: set[str] = set()  # Those of the records that had a text.
        self.sound_block = b""  # The last that Arrow read, whose records all had one.

    def read(self, block: bytes, bounds: Array, positions: Array) -> Iterator[Batch]:
        kinds = line_kinds(np.frombuffer(block, np.uint8), bounds)
        lines = np.flatnonzero(kinds != BLANK)
        if len(lines) and kinds.max() == OBJECT and (columns := self._columns(block, len(lines))):
            self.sound_block = block
            if not self.parser.layout.keep_all_fields:
                return from_columns(columns, self.parser, positions[lines])
            if whole := self._whole_records(block, bounds, lines, positions[lines], columns):
                return from_columns(columns, self.parser, positions[lines], whole)

        rows: list[Row] = []
        for line in lines.tolist():
            position = int(positions[line])
            record = self._record(block[bounds[line] : bounds[line + 1]], kinds[line], position)
            if record is not None:
                rows.append((position, record))
        return self.parser.from_rows(self._with_texts(rows))

    def _columns(self, block: bytes, count: int) -> Columns | None:
        """The wanted fields that occur, or None unless Arrow is sure to read what `json` would."""
        parser = self.parser
        table = self._parsed(block)
        if table is None or len(table) != count or table.column(0).num_chunks != 1:
            return None
        everything = {name: table[name].chunk(0) for name in table.schema.names}
        columns = {}
        for name in parser.fields:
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
        return columns

    def _parsed(self, block: bytes) -> pa.Table | None:
        parser = self.parser
        types = dict.fromkeys(parser.fields, pa.string())
        types |= dict.fromkeys(parser.label_fields, LABEL_LIST)
        sizes = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        for _ in self.id_types:
            schema = _schema(types | {parser.id_field: self.id_types[0]}, block)
            rules = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            try:
                if not block.isascii():
                    block.decode()  # Arrow does not check the fields that it skips.
                return pa.json.read_json(pa.BufferReader(block), sizes, rules)
            except (pa.ArrowInvalid, UnicodeError):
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
            members = {name: json_text.encode(column) for name, column in added.items()}
            records = json_text.with_members(records, members)
        return {WHOLE_RECORD: pa.ExtensionArray.from_storage(json_text.JSON, records)}

    def _record(self, line: bytes, kind: int, position: int) -> Record | None:
        """None for a line that is blank."""
        runs_on = False  # Whether more follows a whole value.
        try:
            if kind == TOO_DEEP:
                reason = f"the record is nested deeper than the limit of {MAX_DEPTH} levels"
                return self._problem(line, reason)
            text = line.decode().lstrip("\ufeff")
            if not text.strip():
                return None
            if "\\u" in text:
                text = _SURROGATES.sub(lambda found: found[1] or "\ufffd", text)
            value = json_text.DECODER.decode(text)
            if isinstance(value, dict):
                return value
            reason = "the line is not a JSON object; JSON Lines has one object a line"
        except UnicodeError:
            reason = undecodable(self.parser.layout.encoding)
        except json.JSONDecodeError as error:
            fault = error.msg.removesuffix(" at")
            reason = f"the line is not valid JSON: {fault} at column {error.colno}"
            runs_on = error.msg == "Extra data"
            if runs_on or line.strip() in (b"[", b"{"):
                reason += "; JSON Lines has one whole object a line"
            if line.count(b"\0") > len(line) // 4 and line.strip(b"\0\r\n"):  # As in UTF-16.
                reason = undecodable(self.parser.layout.encoding)
        texts = line.count(_key(self.parser.layout.text_field[0].split(".")[-1]))
        if texts >= SEVERAL and (runs_on or line.lstrip().startswith(b"[")):
            raise self._many_records(position, reason)
        return self._problem(line, reason)

    def _with_texts(self, rows: list[Row]) -> Iterator[Row]:
        """Spark leaves out a field that is null, so a record may lack its text and be sound.

        It is, if it has no field that the records with a text lack: that field might be the text.
        """
        parser, names = self.parser, self.parser.layout.text_field
        lacking = []
        for position, record in rows:
            if isinstance(record, Problem):
                continue
            text = look_up(record, names[0])
            if isinstance(text, dict) and text and all(map(str.isdigit, text)):
                raise self._many_records(position, 'in pandas, write it with orient="records"')
            if text is not ABSENT or any(look_up(record, name) is not ABSENT for name in names):
                self.fields_beside_text.update(record)
            else:
                lacking.append((position, record))
        if lacking:  # Arrow skipped the other fields, so its first record speaks for them.
            first = self.sound_block.lstrip().partition(b"\n")[0]
            self.fields_beside_text.update(json_text.DECODER.decode(first.decode() or "{}"))
        if not self.fields_beside_text and len(lacking) >= SURELY_MISNAMED:
            found = dict.fromkeys(name for _, record in lacking for name in record)
            raise DataError(f"{parser.file} has {parser.lacking(names[0], found)}")

        usual = self.fields_beside_text | outer_names(parser.fields)
        refused = {}
        for position, record in lacking:
            if not (self.fields_beside_text and usual.issuperset(record)):
                self._refuse_wrapper(position, record)
                labelled = any(value_of(record, n) is not None for n in parser.label_fields)
                reason = f"the record has {parser.lacking(names[0], record)}"
                refused[position] = Problem(reason, labelled)
        return ((position, refused.get(position, record)) for position, record in rows)

    def _refuse_wrapper(self, position: int, record: Any) -> None:
        """Refuse {"data": [...]} and its like, whose many documents would count as one."""
        name = self.parser.layout.text_field[0]
        for key, value in [("", record), *record.items()]:
            items = list(value.values()) if isinstance(value, dict) else value
            if not isinstance(items, list) or len(items) < 2:
                continue
            documents = all(look_up(item, name) is not ABSENT for item in items)
            table = name in record.get("columns", ()) and all(isinstance(x, list) for x in items)
            if documents or table:
                where = f" in {key!r}" if key else ""
                advice = f"write the {len(items):,}{where} as an array of objects, or one a line"
                raise self._many_records(position, advice)

    def _many_records(self, position: int, reason: str) -> DataError:
        place = f"{self.parser.file}, {self.parser.unit} {position}"
        return DataError(f"{place} holds many records where one should be: {reason}")

    def _problem(self, line: bytes, reason: str) -> Problem:
        names = (re.escape(name.split(".")[-1].encode()) for name in self.parser.label_fields)
        labelled = re.search(rb'(%b)"\s*:\s*(?!null|\s)' % b"|".join(names), line)
        return Problem(reason, bool(labelled))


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
