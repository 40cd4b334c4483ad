"""JSON that is not one record a line: an array of records, or indented objects."""

import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from ssokse.errors import DataError
from transforms.io.formats.json_shapes import MAX_DEPTH
from transforms.io.json_text import DECODER
from transforms.io.opening import decoded
from transforms.io.parser import Parser
from transforms.io.records import BATCH_BYTES, MAX_RECORD_BYTES, TOO_LONG

# An array of objects or an empty one; or an object whose first line ends where more must follow.
starts_as_values = re.compile(r'\s*(\[\s*[{\]]|\{([^\n]*[,{\[])?[ \t\r]*\n(\s*"|[ \t]+\{))').match
_BETWEEN = re.compile(r"[\s,\[\]]*").match
_LINE_BREAK = re.compile(r"[\r\n]\s*")  # JSON has none inside a string.


def as_lines(stream: BinaryIO, parser: Parser) -> Iterator[str]:
    """Each record as a line of JSON Lines, exactly as it was written. It streams."""
    text = decoded(stream, parser.layout)
    held, at, row, open_arrays, ended = "", 0, 1, 0, False
    while True:
        between = _BETWEEN(held, at)
        assert between
        open_arrays += between[0].count("[") - between[0].count("]")
        at = between.end()
        if at == len(held) and ended:
            break
        try:
            end = DECODER.raw_decode(held, at)[1]
        except RecursionError:
            raise _error(parser, row, f"it is nested deeper than {MAX_DEPTH} levels") from None
        except json.JSONDecodeError as error:  # Most often, the rest has not been read yet.
            fault = error.msg.removesuffix(" at")
            if ended:
                raise _error(parser, row, f"it is not valid JSON: {fault}") from None
            if len(held) - at > MAX_RECORD_BYTES:
                raise _error(parser, row, f"{TOO_LONG}, or is not valid JSON: {fault}") from None
            more = text.read(max(BATCH_BYTES, len(held) - at))
            held, at, ended = held[at:] + more, 0, not more
        else:
            yield _LINE_BREAK.sub("", held[at:end]) + "\n"
            at, row = end, row + 1
    if open_arrays:
        raise _error(parser, row, "the array is not closed, so the file may be truncated")


def _error(parser: Parser, row: int, reason: str) -> DataError:
    return DataError(f"{parser.file}, record {row}: {reason}")
