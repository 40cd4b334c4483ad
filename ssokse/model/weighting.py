"""From term counts to the unit-length rows that kernels compare."""

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts, with_values

GROUPS = 4
_SUBLINEAR = (1 + np.log(np.arange(1, 257))).astype(np.float32)  # Looked up: log is slow.


def inverse_frequency(frequencies: Array, documents: int) -> Array:
    return np.asarray(1 + np.log((1 + documents) / (1 + frequencies)), np.float32)


def weigh(counts: csr_array, term_weights: Array, groups: Array | None = None) -> csr_array:
    """Sublinear counts times term weights, each row at unit length.

    `groups` gives each term a number under GROUPS. Each group then has unit length on its own.
    """
    values = _weigh(*parts(counts)[:2], term_weights, _SUBLINEAR)
    if groups is None:
        _normalise(values, parts(counts)[2])
    else:
        _normalise_groups(values, *parts(counts)[1:], groups)
    return with_values(counts, values)


@compiled
def _weigh(counts: Array, columns: Array, weights: Array, small: Array) -> Array:
    out = np.empty_like(counts)
    for at in range(len(counts)):
        count = counts[at]
        whole = np.int64(count)
        if whole == count and 1 <= whole <= len(small):
            count = small[whole - 1]
        elif count > 1:  # Ready-made vectors may hold fractions, which stay as they are.
            count = 1 + np.log(count)
        out[at] = count * weights[columns[at]]
    return out


@compiled
def _normalise(values: Array, starts: Array) -> None:
    for row in range(len(starts) - 1):
        own, squares = values[starts[row] : starts[row + 1]], np.float32(0)
        for value in own:
            squares += value * value
        own *= 1 / np.sqrt(squares)


@compiled
def _normalise_groups(values: Array, columns: Array, starts: Array, groups: Array) -> None:
    squares = np.empty(GROUPS, np.float32)
    for row in range(len(starts) - 1):
        squares[:] = 0
        for at in range(starts[row], starts[row + 1]):
            squares[groups[columns[at]]] += values[at] * values[at]
        for group in range(GROUPS):
            squares[group] = 1 / np.sqrt(squares[group])
        for at in range(starts[row], starts[row + 1]):
            values[at] *= squares[groups[columns[at]]]
