"""Take the top-level strings out of JSON Lines, 64 bytes at a step.

A general parser spends most of its time on the long text of each record, byte by byte. This one
checks the whole grammar too, but gives up on anything that is not plainly valid.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import (
    VECTOR,
    bits_below,
    bits_equal,
    copy_vector,
    first_bit,
    padded_bytes,
)

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _OBJECT, _ARRAY = b'\t\n\r "\\{['
_COLON, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _E, _N, _U = b":,-+.0enu"
_LOWER = 0x20  # Setting this bit lowers a letter.
_TO_CLOSER = 2  # From { to }, and from [ to ].
_DEEPEST = 63  # The open brackets are the bits of one number.
_BAD = -1
_WORDS = np.frombuffer(b"null true false", np.uint8)
_ESCAPES, _HEX = np.full((2, 256), _BAD, np.int32)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


def string_table(
    block: bytes, starts: Array, names: Sequence[str], numbers: Collection[str]
) -> pa.Table | None:
    """The named members of the objects at `starts`, or None unless each is a string or null.

    Those named in `numbers` may also be numbers, which come as they were written.
    """
    data, keys = padded_bytes(block), [f'"{name}"'.encode(errors="replace") for name in names]
    bounds = np.cumsum([0, *map(len, keys)])
    spans = np.zeros((len(starts), len(names), 2), np.int64)
    if not _find_members(data, starts, np.frombuffer(b"".join(keys), np.uint8), bounds, spans):
        return None
    columns = {}
    for name, own in zip(names, np.ascontiguousarray(spans.swapaxes(0, 1)), strict=True):
        first = np.where(own[:, 1], data[own[:, 0]], _N)
        number = (first == _MINUS) | (first - _ZERO < 10)
        if not ((first == _QUOTE) | (first == _N) | (number & (name in numbers))).all():
            return None
        present = np.packbits(first != _N, bitorder="little")
        buffers = map(pa.py_buffer, (*_unescaped(data, own), present))
        columns[name] = pa.StringArray.from_buffers(len(own), *buffers)
    return pa.table(columns)


@compiled
def _find_members(data: Array, starts: Array, keys: Array, bounds: Array, spans: Array) -> bool:
    """Fill `spans` (lines, keys, 2) with where each value stands, if every line is valid."""
    for line in range(len(starts)):
        at, depth, objects, wanted = _past_spaces(data, starts[line]), 0, 0, _BAD
        while True:
            if objects & 1:
                end = _string_end(data, at) if data[at] == _QUOTE else _BAD
                if end == _BAD:
                    return False
                wanted = _BAD
                if depth == 1:
                    for byte in data[at:end]:
                        if byte == _BACKSLASH:  # It may be another spelling of a wanted key.
                            return False
                    wanted = _key_number(data[at:end], keys, bounds)
                at = _past_spaces(data, end)
                if data[at] != _COLON:
                    return False
                at = _past_spaces(data, at + 1)

            first = data[at]
            if first in (_OBJECT, _ARRAY):
                if wanted != _BAD or depth == _DEEPEST:
                    return False
                depth, objects = depth + 1, objects << 1 | (first == _OBJECT)
                at = _past_spaces(data, at + 1)
                if data[at] != first + _TO_CLOSER:
                    continue
            else:
                end = _string_end(data, at) if first == _QUOTE else _literal_end(data, at)
                if end == _BAD or not depth or (wanted != _BAD and spans[line, wanted, 1]):
                    return False
                if wanted != _BAD:
                    spans[line, wanted, 0], spans[line, wanted, 1] = at, end
                at = _past_spaces(data, end)

            while depth and data[at] == (_OBJECT if objects & 1 else _ARRAY) + _TO_CLOSER:
                at, depth, objects = _past_spaces(data, at + 1), depth - 1, objects >> 1
            if not depth:
                break
            if data[at] != _COMMA:
                return False
            at = _past_spaces(data, at + 1)
        if data[at] != _NEWLINE and at != len(data) - VECTOR:
            return False
    return True


@compiled
def _key_number(key: Array, keys: Array, bounds: Array) -> int:
    for number in range(len(bounds) - 1):
        start, end = bounds[number], bounds[number + 1]
        if end - start == len(key) and _starts_with(key, 0, keys[start:end]):
            return number
    return _BAD


@compiled
def _starts_with(data: Array, at: int, prefix: Array) -> bool:
    for place in range(len(prefix)):  # noqa: SIM110
        if data[at + place] != prefix[place]:
            return False
    return True


@compiled
def _past_spaces(data: Array, at: int) -> int:
    while data[at] in (_SPACE, _TAB, _RETURN):
        at += 1
    return at


@compiled
def _plain_run(data: Array, at: int) -> int:
    """How many of the next 64 bytes stand for themselves in a string."""
    stops = bits_equal(data, at, _QUOTE) | bits_equal(data, at, _BACKSLASH)
    return first_bit(stops | bits_below(data, at, _SPACE))


@compiled
def _string_end(data: Array, at: int) -> int:
    at += 1
    while True:
        run = _plain_run(data, at)
        if run == VECTOR:  # As a branch, the next load need not wait for this one.
            at += VECTOR
            continue
        at += run
        if data[at] == _QUOTE:
            return at + 1
        point, at = _escape(data, at)
        if point == _BAD:
            return _BAD


@compiled
def _escape(data: Array, at: int) -> tuple[int, int]:
    """The code point that an escape stands for, and where it ends."""
    if data[at] == _BACKSLASH and data[at + 1] != _U:
        return _ESCAPES[data[at + 1]], at + 2
    high = _utf16_unit(data, at)
    if not 0xD800 <= high < 0xE000:
        return high, at + 6
    low = _utf16_unit(data, at + 6)
    if high < 0xDC00 <= low < 0xE000:
        return 0x10000 + (high - 0xD800 << 10) + low - 0xDC00, at + 12
    return _BAD, at


@compiled
def _utf16_unit(data: Array, at: int) -> int:
    if data[at] != _BACKSLASH or data[at + 1] != _U:
        return _BAD
    unit = 0
    for byte in data[at + 2 : at + 6]:
        if _HEX[byte] == _BAD:
            return _BAD
        unit = unit << 4 | _HEX[byte]
    return unit


@compiled
def _literal_end(data: Array, at: int) -> int:
    """Of a number, null, true or false."""
    for word in _WORDS[:4], _WORDS[5:9], _WORDS[10:]:
        if _starts_with(data, at, word):
            return at + len(word)
    at += data[at] == _MINUS
    at = at + 1 if data[at] == _ZERO else _digits_end(data, at)
    if at != _BAD and data[at] == _POINT:
        at = _digits_end(data, at + 1)
    if at != _BAD and data[at] | _LOWER == _E:
        at = _digits_end(data, at + 1 + (data[at + 1] in (_PLUS, _MINUS)))
    return at


@compiled
def _digits_end(data: Array, start: int) -> int:
    at = start
    while _ZERO <= data[at] < _ZERO + 10:
        at += 1
    return at if at > start else _BAD


@compiled
def _unescaped(data: Array, spans: Array) -> tuple[Array, Array]:
    """Arrow's offsets and bytes for values that have been found valid."""
    out = np.empty((spans[:, 1] - spans[:, 0]).sum() + VECTOR, np.uint8)
    offsets, size = np.zeros(len(spans) + 1, np.int32), 0
    for row in range(len(spans)):
        at, end = spans[row, 0], spans[row, 1]
        if data[at] == _QUOTE:
            at, end = at + 1, end - 1
        while at < end:
            copy_vector(out, size, data, at)
            run = min(_plain_run(data, at), end - at)
            if run == VECTOR:
                at, size = at + VECTOR, size + VECTOR
                continue
            at, size = at + run, size + run
            if at < end:
                point, at = _escape(data, at)
                size = _put_utf8(point, out, size)
        offsets[row + 1] = size
    return offsets, out[:size]


@compiled
def _put_utf8(point: int, out: Array, size: int) -> int:
    if point < 0x80:
        out[size] = point
        return size + 1
    following = 1 if point < 0x800 else 2 if point < 0x10000 else 3
    out[size] = 0xFF << 7 - following & 0xFF | point >> 6 * following
    for place in range(1, following + 1):
        out[size + place] = 0x80 | point >> 6 * (following - place) & 0x3F
    return size + following + 1
