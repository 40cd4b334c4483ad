"""Where the lines of a block of JSON Lines are, and their shape, without parsing them."""

import numpy as np

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import VECTOR, bits_equal, first_bit

MAX_DEPTH = 200  # Parsers recurse, and would overflow their stack some way beyond this.
BLANK, OBJECT, OTHER, TOO_DEEP = range(4)  # Kinds of line, as numbers for a compiled loop.
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'\t\n\r "\\{}'
_TO_BRACE = 0x20  # Setting this bit turns [ and ] into { and }.


@compiled
def line_bounds(data: Array) -> Array:
    """Where each line starts, then where the last ends."""
    bounds, last = [0], len(data) - 1
    for at in range(0, last - VECTOR + 1, VECTOR):
        newlines = bits_equal(data, at, _NEWLINE)
        while newlines:
            bounds.append(at + first_bit(newlines) + 1)
            newlines &= newlines - np.uint64(1)  # Clears the lowest bit that is set.
    for at in range(last - last % VECTOR, last):
        if data[at] == _NEWLINE:
            bounds.append(at + 1)
    bounds.append(len(data))
    return np.array(bounds)


@compiled
def line_kinds(data: Array, bounds: Array) -> Array:
    """Lines that run from { to } cannot share an object, so Arrow's row count places them."""
    kinds = np.empty(len(bounds) - 1, np.uint8)
    for row in range(len(kinds)):
        start, end = bounds[row], bounds[row + 1]
        while end > start and data[end - 1] in (_TAB, _NEWLINE, _RETURN, _SPACE):
            end -= 1
        while start < end and data[start] in (_TAB, _SPACE):
            start += 1
        line = data[start:end]
        # Counted with no branch and in 32 bits, so that the compiler vectorises the loop.
        openers = np.int32(0)
        for at in range(len(line)):
            openers = np.int32(openers + ((line[at] | _TO_BRACE) == _OPEN))
        if start == end:
            kinds[row] = BLANK
        elif openers > MAX_DEPTH and _depth(line) > MAX_DEPTH:
            kinds[row] = TOO_DEEP
        elif line[0] == _OPEN and line[-1] == _CLOSE:
            kinds[row] = OBJECT
        else:
            kinds[row] = OTHER
    return kinds


@compiled
def _depth(line: Array) -> int:
    """How deep the line's arrays and objects nest."""
    deepest, depth, quoted, escaped = 0, 0, False, False
    for byte in line:
        if escaped:
            escaped = False
        elif byte == _BACKSLASH:
            escaped = True
        elif byte == _QUOTE:
            quoted = not quoted
        elif not quoted and (byte | _TO_BRACE) == _OPEN:
            depth += 1
            deepest = max(deepest, depth)
        elif not quoted and (byte | _TO_BRACE) == _CLOSE:
            depth -= 1
    return deepest
