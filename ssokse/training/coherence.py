"""How topical each term is."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.features import Encode
from ssokse.native.arrays import Array, unit
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts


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
def _add_to_terms(columns: Array, starts: Array, points: Array, sums: Array) -> None:
    for row in range(len(points)):
        for at in range(starts[row], starts[row + 1]):
            for axis in range(points.shape[1]):
                sums[columns[at], axis] += points[row, axis]
