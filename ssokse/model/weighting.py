"""From term counts to the unit-length rows that kernels compare."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.kernels import Encode
from ssokse.native.arrays import Array, unit
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts, with_values

_SUBLINEAR = (1 + np.log(np.arange(1, 257))).astype(np.float32)


def inverse_frequency(frequencies: Array, documents: int) -> Array:
    return np.asarray(1 + np.log((1 + documents) / (1 + frequencies)), np.float32)


def weigh(counts: csr_array, term_weights: Array) -> csr_array:
    """Sublinear counts times term weights, each row at unit length."""
    return with_values(counts, _weigh(*parts(counts), term_weights, _SUBLINEAR))


def coherence(batches: Iterable[csr_array], encode: Encode, centre: Array) -> Array:
    """For each term, the mean cosine over distinct pairs of the documents that hold it.

    A topical term's documents resemble each other; a filler word's do not.
    """
    sums = holders = np.zeros(0, np.float32)
    for rows in batches:
        points = unit(encode(rows) - centre)
        if not sums.size:
            sums = np.zeros((rows.shape[1], points.shape[1]), np.float32)
            holders = np.zeros(rows.shape[1])
        _add_to_terms(*parts(rows)[1:], points, sums)
        holders += np.bincount(rows.indices, minlength=len(holders))
    pairs = np.maximum(holders * (holders - 1), 1)
    return np.asarray((np.einsum("ij,ij->i", sums, sums) - holders) / pairs, np.float32)


@compiled
def _weigh(counts: Array, columns: Array, starts: Array, weights: Array, small: Array) -> Array:
    out = np.empty_like(counts)
    for row in range(len(starts) - 1):
        squares = np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            count = counts[at]
            whole = np.int64(count)
            if whole == count and 1 <= whole <= len(small):
                count = small[whole - 1]
            elif count > 1:  # Ready-made vectors may hold fractions, which stay as they are.
                count = 1 + np.log(count)
            out[at] = count * weights[columns[at]]
            squares += out[at] * out[at]
        scale = 1 / np.sqrt(squares)
        for at in range(starts[row], starts[row + 1]):
            out[at] *= scale
    return out


@compiled
def _add_to_terms(columns: Array, starts: Array, points: Array, sums: Array) -> None:
    for row in range(len(points)):
        for at in range(starts[row], starts[row + 1]):
            for axis in range(points.shape[1]):
                sums[columns[at], axis] += points[row, axis]
