"""JSON Lines: Arrow parses a block at a time, and `json` takes any block that is unusual."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.native.arrays import Array
from transforms.io.columns import from_columns
from transforms.io.formats.json_shapes import (
    BLANK,
    MAX_DEPTH,
    OBJECT,
    TOO_DEEP,
    line_bounds,
    line_kinds,
)
from transforms.io.formats.lines import skip_line, text_lines
from transforms.io.json_text import Number
from transforms.io.records import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    TOO_LONG,
    Batch,
    Parser,
    Problem,
    Row,
    undecodable,
)

_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)
_Block = tuple[int, bytes | None]  # Its byte offset and whole lines; None for one too long.


def read(stream: BinaryIO, parser: Parser, start: int, end: int | None) -> Iterator[Batch]:
    reader, row = _BlockReader(parser), 1
    blocks = (
        _blocks(stream, parser.file, start, end) if parser.layout.utf8 else _recoded(stream, parser)
    )
    for offset, block in blocks:
        if block is None:
            position = offset if parser.unit == "byte" else row
            yield from parser.from_rows([(position, Problem(TOO_LONG, labelled=True))])
            row += 1
            continue
        bounds = line_bounds(np.frombuffer(block, np.uint8))
        count = len(bounds) - 1
        positions = offset + bounds[:-1] if parser.unit == "byte" else row + np.arange(count)
        yield from reader.read(block, bounds, positions, first=offset == 0)
        row += count


def _blocks(stream: BinaryIO, file: str, start: int, end: int | None) -> Iterator[_Block]:
    """A line belongs to the range in which it starts."""
    offset = start
    if start:
        assert end
        offset = stream.seek(start - 1)
        while offset < end and (part := stream.readline(min(BATCH_BYTES, end - offset))):
            offset += len(part)
            if part.endswith(b"\n"):
                break
    while end is None or offset < end:
        if not (block := stream.read(min(BATCH_BYTES, end - offset) if end else BATCH_BYTES)):
            return
        whole = block.rfind(b"\n") + 1
        if whole < len(block):
            block += stream.readline(MAX_RECORD_BYTES + 1 - (len(block) - whole))
        if len(block) - whole <= MAX_RECORD_BYTES:
            yield offset, block
        else:
            yield from [(offset, block[:whole])] if whole else []
            yield offset + whole, None
            if not block.endswith(b"\n"):
                offset += skip_line(stream, f"{file}, byte {offset + whole}")
        offset += len(block)


def _recoded(stream: BinaryIO, parser: Parser) -> Iterator[_Block]:
    block, offset = bytearray(), 0
    for line in text_lines(stream, parser):
        block += (line or "").encode(errors="surrogatepass")
        if block and (line is None or len(block) >= BATCH_BYTES):
            yield offset, bytes(block)
            block, offset = bytearray(), offset + len(block)
        if line is None:
            yield offset, None
    yield from [(offset, bytes(block))] if block else []


class _BlockReader:
    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.id_types = [pa.string(), pa.int64()]  # The one that last worked comes first.
        names = b"|".join(re.escape(name.encode()) for name in parser.label_fields)
        self.mentions_labels = re.compile(rb'(%b)"\s*:\s*(?!null|\s)' % names).search

    def read(self, block: bytes, bounds: Array, positions: Array, first: bool) -> Iterator[Batch]:
        kinds = line_kinds(np.frombuffer(block, np.uint8), bounds)
        lines = np.flatnonzero(kinds != BLANK)
        if len(lines) and kinds.max() == OBJECT and (columns := self._columns(block, len(lines))):
            return from_columns(columns, self.parser, positions[lines])
        spans = zip(
            *(x[lines].tolist() for x in (positions, bounds, bounds[1:], kinds)), strict=True
        )
        rows = [(position, self._record(block[a:b], kind)) for position, a, b, kind in spans]
        if first:
            self._check_fields(rows)
        return self.parser.from_rows(row for row in rows if row[1] is not None)

    def _columns(self, block: bytes, count: int) -> dict[str, pa.Array] | None:
        """None unless Arrow's reading is sure to be the same as `json`'s."""
        parser, table = self.parser, None
        kinds = dict.fromkeys(parser.fields, pa.string()) | dict.fromkeys(
            parser.label_fields, LABEL_LIST
        )
        sizes = pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        for _ in self.id_types:
            schema = pa.schema(kinds | {parser.id_field: self.id_types[0]})
            rules = pa.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            try:
                block.isascii() or block.decode()
                table = pa.json.read_json(pa.BufferReader(block), sizes, rules)
                break
            except (pa.ArrowInvalid, UnicodeError):
                self.id_types.reverse()
        if table is None or len(table) != count:
            return None
        columns = {name: table[name].chunk(0) for name in kinds if table[name].num_chunks == 1}
        if len(columns) < len(kinds) or any(
            columns[n].null_count for n in parser.layout.text_field
        ):
            return None  # Arrow does not tell a null text from a missing one,
        ids = columns[parser.id_field]
        if ids.type == pa.int64() and pc.any(pc.equal(ids, 0)).as_py() and b"-0" in block:
            return None  # or -0 from 0.
        if (
            ids.null_count == count
            and not parser.layout.id_field
            and "id" not in parser.layout.text_field
        ):
            del columns["id"]
        return columns

    def _record(self, line: bytes, kind: int) -> Any:
        try:
            if kind == TOO_DEEP:
                reason = f"the record is nested deeper than the limit of {MAX_DEPTH} levels"
            elif not (text := line.decode().lstrip("\ufeff")).strip():
                return None
            elif isinstance(record := _DECODER.decode(text), dict):
                return record
            else:
                reason = "the line is not a JSON object; JSON Lines has one object a line"
        except UnicodeError:
            reason = undecodable(self.parser.layout.encoding)
        except json.JSONDecodeError as error:
            fault = error.msg.removesuffix(" at")
            reason = f"the line is not valid JSON: {fault} at column {error.colno}"
            if line.strip() in (b"[", b"{") or error.msg == "Extra data":
                reason += "; JSON Lines has one whole object a line"
            if b"\0" in line:
                reason = undecodable(self.parser.layout.encoding)
        return Problem(reason, bool(self.mentions_labels(line)))

    def _check_fields(self, rows: list[Row]) -> None:
        """A text field that no record has is a wrong flag, not a file of bad records."""
        found = {name: None for _, record in rows if isinstance(record, dict) for name in record}
        for name in self.parser.layout.text_field:
            if found and name not in found:
                raise self.parser.missing(name, found)
