"""Where the lines of a block of JSON Lines are, and their shape, without parsing them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import bits_equal

MAX_DEPTH = 200
BLANK, OBJECT, OTHER, TOO_DEEP = range(4)


@compiled
def line_bounds(data: Array) -> Array:
    """Where each line starts, then where the last ends."""
    bounds, last = [0], len(data) - 1
    for at in range(0, last - 63, 64):
        newlines = bits_equal(data, at, 10)
        while newlines:
            bounds.append(at + int(np.int64(trailing_zeros(newlines))) + 1)
            newlines &= newlines - np.uint64(1)
    for at in range(last - last % 64, last):
        if data[at] == 10:
            bounds.append(at + 1)
    bounds.append(len(data))
    return np.array(bounds)


@compiled
def line_kinds(data: Array, bounds: Array) -> Array:
    """Lines that run from { to } cannot share an object, so Arrow's row count places them."""
    kinds = np.empty(len(bounds) - 1, np.uint8)
    for row in range(len(kinds)):
        start, end = bounds[row], bounds[row + 1]
        while end > start and data[end - 1] in (9, 10, 13, 32):
            end -= 1
        while start < end and data[start] in (9, 32):
            start += 1
        line = data[start:end]
        kinds[row] = BLANK if start == end else OTHER
        if start < end and line[0] == 123 and line[-1] == 125:
            kinds[row] = OBJECT
        openers = np.int32(0)
        for at in range(len(line)):
            openers = np.int32(openers + ((line[at] | 32) == 123))  # [ and { differ in that bit.
        if openers > MAX_DEPTH:
            depth, quoted, escaped = 0, False, False
            for byte in line:
                quoted ^= byte == 34 and not escaped
                escaped = byte == 92 and not escaped
                if not quoted:
                    depth += int((byte | 32) == 123) - int((byte | 32) == 125)
                if depth > MAX_DEPTH:
                    kinds[row] = TOO_DEEP
    return kinds
