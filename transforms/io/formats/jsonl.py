"""JSON files, cut into blocks of whole lines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from ssokse.errors import DataError
from transforms.io.formats import json_values
from transforms.io.formats.json_blocks import BlockReader
from transforms.io.formats.json_shapes import line_bounds
from transforms.io.formats.lines import Lines, skip_line
from transforms.io.opening import head_text
from transforms.io.parser import Parser
from transforms.io.records import BATCH_BYTES, MAX_RECORD_BYTES, TOO_LONG, Batch, Problem


class _Block(NamedTuple):
    offset: int
    lines: bytes | None  # None: one line that is too long.


def read(stream: BinaryIO, parser: Parser, start: int, end: int | None) -> Iterator[Batch]:
    """The records that start from byte `start` up to `end`, or to the end of the file."""
    # Every range of a .json file looks at its head, so that all agree on what it is.
    may_be_array = parser.file.lower().endswith(".json")
    beginning = head_text(stream, parser.layout) if may_be_array or not start else ""
    if json_values.starts_as_values(beginning) or _has_bare_returns(beginning):
        if end and not may_be_array:
            raise DataError(f"{parser.file} does not hold one record a line; end its name in .json")
        if start:
            return  # It cannot be cut, so the first range reads all of it.
        parser = replace(parser, unit="row")
        blocks = _gathered(json_values.as_lines(stream, parser))
    elif parser.layout.utf8:
        blocks = _blocks(stream, parser.file, start, end)
    else:
        blocks = _gathered(Lines(stream, parser))

    reader, row = BlockReader(parser), 1
    for offset, block in blocks:
        if block is None:
            if may_be_array and not offset:  # Most likely all of the file's records in one object.
                raise DataError(f"{parser.file}: {TOO_LONG}; write one record a line")
            position = offset if parser.unit == "byte" else row
            yield from parser.from_rows([(position, Problem(TOO_LONG, labelled=True))])
            row += 1
            continue
        bounds = line_bounds(np.frombuffer(block, np.uint8))
        count = len(bounds) - 1
        positions = offset + bounds[:-1] if parser.unit == "byte" else row + np.arange(count)
        yield from reader.read(block, bounds, positions)
        row += count


def _has_bare_returns(beginning: str) -> bool:
    """Whether records follow each other with a carriage return and no newline."""
    return "}\r{" in beginning.partition("\n")[0]


def _blocks(stream: BinaryIO, file: str, start: int, end: int | None) -> Iterator[_Block]:
    """A line belongs to the range in which it starts."""
    offset = start
    if start:
        offset = stream.seek(start - 1)
        while end is None or offset < end:
            part = stream.readline(min(BATCH_BYTES, end - offset) if end else BATCH_BYTES)
            offset += len(part)
            if not part or part.endswith(b"\n"):
                break
    while end is None or offset < end:
        if not (block := stream.read(min(BATCH_BYTES, end - offset) if end else BATCH_BYTES)):
            return
        whole = block.rfind(b"\n") + 1
        if whole < len(block):
            block += stream.readline(MAX_RECORD_BYTES + 1 - (len(block) - whole))
        if len(block) - whole <= MAX_RECORD_BYTES:
            yield _Block(offset, block)
        else:
            if whole:
                yield _Block(offset, block[:whole])
            yield _Block(offset + whole, None)
            if not block.endswith(b"\n"):
                offset += skip_line(stream, f"{file}, byte {offset + whole}")
        offset += len(block)


def _gathered(lines: Iterable[str | None]) -> Iterator[_Block]:
    """Blocks of UTF-8 from decoded lines. Bytes that did not decode stay invalid."""
    block, offset = bytearray(), 0
    for line in lines:
        block += (line or "").encode(errors="surrogatepass")
        if block and (line is None or len(block) >= BATCH_BYTES):
            yield _Block(offset, bytes(block))
            block, offset = bytearray(), offset + len(block)
        if line is None:
            yield _Block(offset, None)
    if block:
        yield _Block(offset, bytes(block))
