"""Spherical k-means, which turns a sampled budget into one that spans the corpus better."""

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.kernels import Kernel
from ssokse.native.arrays import blocks
from ssokse.native.sparse import largest_per_row, unit_rows

PASSES = 2
CENTROID_TERMS = 400  # Keeps the budget sparse however many documents a centroid averages.


def refine(budget: csr_array, rows: csr_array) -> csr_array:
    """Move each budget row to the mean direction of the rows nearest to it."""
    count = rows.shape[0]
    for _ in range(PASSES):
        cosines = Kernel(budget)
        nearest = np.concatenate([cosines(rows[part]).argmax(1) for part in blocks(count, 4096)])
        _, cluster = np.unique(nearest, return_inverse=True)  # Drops any that lost all rows.
        members = csr_array((np.ones(count, np.float32), (cluster, np.arange(count))))
        budget = unit_rows(largest_per_row((members @ rows).sorted_indices(), CENTROID_TERMS))
    return budget
