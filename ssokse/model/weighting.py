"""From term counts to the unit-length rows that kernels compare."""

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts, with_values

_SUBLINEAR = (1 + np.log(np.arange(1, 257))).astype(np.float32)  # Looked up: log is slow.


def inverse_frequency(frequencies: Array, documents: int) -> Array:
    return np.asarray(1 + np.log((1 + documents) / (1 + frequencies)), np.float32)


def weigh(counts: csr_array, term_weights: Array) -> csr_array:
    """Sublinear counts times term weights, each row at unit length."""
    return with_values(counts, _weigh(*parts(counts), term_weights, _SUBLINEAR))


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
