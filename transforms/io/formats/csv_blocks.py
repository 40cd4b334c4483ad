"""Cut a block of CSV into columns, 64 bytes at a step, as far as its rows are plainly right.

Arrow's reader would accept stray and malformed quotes, which are what `csv_rows` must see.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import VECTOR, bits_equal, copy_vector, first_bit, padded_bytes

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE = b'\t\n\r "'
_NO_BYTE = 0xFF  # UTF-8 never has it.


class PlainRows(NamedTuple):
    columns: list[pa.Array]
    bounds: Array  # Where each row starts, then where the last ends.
    # The rows with a cell that has a line break, and a delimiter unlike one in prose.
    doubtful: Array
    stopped: bool  # Whether an unusual row follows, and not just the end of the block.


def plain_rows(block: bytes, delimiter: str, width: int, quoted: bool) -> PlainRows:
    """The whole rows of `width` cells at the start of the block. Quotes count if `quoted`."""
    data, quote = padded_bytes(block), _QUOTE if quoted else _NO_BYTE
    most = int(np.count_nonzero(data == _NEWLINE))
    spans = np.empty((width, min(most, len(block) // width) + 1, 2), np.int64)
    bounds, doubtful = np.zeros(most + 1, np.int32), np.zeros(most + 1, bool)
    rows, stopped = _find_cells(data, ord(delimiter), quote, spans, bounds, doubtful)
    columns = [
        pa.StringArray.from_buffers(rows, *map(pa.py_buffer, _undoubled(data, own[:rows], quote)))
        for own in spans
    ]
    return PlainRows(columns, bounds[: rows + 1], np.flatnonzero(doubtful[:rows]), stopped)


@compiled
def _find_cells(
    data: Array, delimiter: int, quote: int, spans: Array, bounds: Array, doubtful: Array
) -> tuple[int, bool]:
    """Fill the arrays, and give the number of rows and whether an unusual one ended them."""
    width, size, row, at = len(spans), len(data) - VECTOR, 0, 0
    while True:
        for column in range(width):
            start = at
            if data[at] == quote:
                at, breaks, bare = _quoted_end(data, at, delimiter)
                doubtful[row] |= breaks and (bare or width == 1)
                spans[column, row, 0], spans[column, row, 1] = start + 1, at - 1
            else:
                at = _bare_end(data, at, delimiter, quote)
                spans[column, row, 0], spans[column, row, 1] = start, at
            last = column == width - 1
            at += last and at < size and data[at] == _RETURN
            if at >= size:
                return row, False
            if data[at] != (_NEWLINE if last else delimiter):
                return row, True
            at += 1
        if width == 1 and data[bounds[row]] in (_RETURN, _NEWLINE):  # A blank line is no row.
            return row, True
        row += 1
        bounds[row] = at


@compiled
def _bare_end(data: Array, at: int, delimiter: int, quote: int) -> int:
    while at < len(data) - VECTOR:
        stops = bits_equal(data, at, delimiter) | bits_equal(data, at, quote)
        stops |= bits_equal(data, at, _NEWLINE) | bits_equal(data, at, _RETURN)
        if stops:
            return at + first_bit(stops)
        at += VECTOR
    return at


@compiled
def _quoted_end(data: Array, at: int, delimiter: int) -> tuple[int, bool, bool]:
    """Past the closing quote; whether the cell has a line break; and whether a bare delimiter."""
    breaks = bare = np.uint64(0)
    at += 1
    while at < len(data) - VECTOR:
        quotes = bits_equal(data, at, _QUOTE)
        inside = ~quotes & (quotes - np.uint64(1))
        breaks |= inside & (bits_equal(data, at, _NEWLINE) | bits_equal(data, at, _RETURN))
        prose = bits_equal(data, at + 1, _NO_BYTE if delimiter == _TAB else _SPACE)
        bare |= inside & bits_equal(data, at, delimiter) & ~prose
        if not quotes:
            at += VECTOR
            continue
        at += first_bit(quotes) + 1
        if data[at] != _QUOTE:
            break
        at += 1
    return at, bool(breaks), bool(bare)


@compiled
def _undoubled(data: Array, spans: Array, quote: int) -> tuple[Array, Array]:
    """Arrow's offsets and bytes for these cells."""
    out = np.empty((spans[:, 1] - spans[:, 0]).sum() + VECTOR, np.uint8)
    offsets, size = np.zeros(len(spans) + 1, np.int32), 0
    for row in range(len(spans)):
        at, end = spans[row, 0], spans[row, 1]
        while at < end:
            copy_vector(out, size, data, at)
            run = first_bit(bits_equal(data, at, quote))
            if run < min(VECTOR, end - at):
                at, size = at + run + 2, size + run + 1
            else:
                at, size = at + VECTOR, size + min(VECTOR, end - at)
        offsets[row + 1] = size
    return offsets, out[:size]
