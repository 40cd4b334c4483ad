"""Kernels between documents and the budget.

Each starts from `lift(x) @ table`, a product of sparse factors. If that is all there is to it,
any linear map of the kernel folds into the table, and K(x, B) is never formed.
"""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import divide_rows, parts, row_sums, with_values
from ssokse.native.tables import product

LEVELS = 4  # Distinct values that the intersection kernel keeps of each term in the budget.


class Kernel:
    """The linear kernel, and the shape of the others. Rows have unit length."""

    name = "linear"
    folds = True

    def __init__(self, budget: csr_array) -> None:
        self.budget = budget  # (b, terms)
        self.table = csr_array(budget.T)  # (lifted terms, b)
        self.parameters: dict[str, Any] = {}

    def on(self, budget: csr_array) -> Self:
        """The same kernel with another budget."""
        return type(self)(budget, **self.parameters)

    def lift(self, rows: csr_array) -> csr_array:
        return rows

    def __call__(self, rows: csr_array) -> Array:
        """K(x, B): (rows, b)."""
        return product(self.lift(rows), self.table)

    def gram(self) -> Array:
        """K(B, B): (b, b)."""
        return self(self.budget)


class Gaussian(Kernel):
    name = "rbf"
    folds = False

    def __init__(self, budget: csr_array, gamma: float) -> None:
        super().__init__(budget)
        self.parameters = {"gamma": gamma}

    def __call__(self, rows: csr_array) -> Array:
        out = super().__call__(rows)  # Between unit rows, the squared distance is 2 - 2 cos.
        out -= 1
        out *= 2 * self.parameters["gamma"]
        np.exp(out, out=out)
        return out


class Intersection(Kernel):
    """Histogram intersection, the sum of min(x, b) over terms, on rows scaled to sum to one.

    As a function of one term's value it is piecewise linear, with corners at the budget's
    values (Maji, Berg and Malik, 2008). So a table holds it at each corner, and a value is
    lifted to its weights on the two corners around it. Budget values are rounded to a few
    levels a term, which bounds the table.
    """

    name = "intersection"

    def __init__(self, budget: csr_array, levels: int = LEVELS) -> None:
        self.budget, self.parameters = budget, {"levels": levels}
        columns = csr_array(_histograms(budget).T)
        sizes = np.diff(columns.indptr)
        term = np.repeat(np.arange(len(sizes)), sizes)
        order = np.lexsort((columns.data, term))
        rank = np.arange(columns.nnz) - columns.indptr[term]
        kept = np.minimum(sizes, levels)  # Each term's corners, at the means of equal shares.
        self.starts = np.concatenate([[0], np.cumsum(kept)])
        corner = np.empty(columns.nnz, np.int64)
        corner[order] = self.starts[term] + rank * kept[term] // sizes[term]
        self.corners = (np.bincount(corner, columns.data) / np.bincount(corner)).astype(np.float32)

        rounded = with_values(columns, self.corners[corner])
        self.rounded_budget = csr_array(rounded.T)
        table = rounded[np.repeat(np.arange(len(sizes)), kept)]
        heights = np.repeat(self.corners, np.diff(table.indptr))
        self.table = with_values(table, np.minimum(table.data, heights))

    def lift(self, rows: csr_array) -> csr_array:
        return self._interpolate(_histograms(rows))

    def gram(self) -> Array:
        return product(self._interpolate(self.rounded_budget), self.table)

    def _interpolate(self, rows: csr_array) -> csr_array:
        lifted = _corner_weights(*parts(rows), self.corners, self.starts)
        return csr_array(lifted, shape=(rows.shape[0], len(self.corners)))


def make_kernel(name: str, budget: csr_array, gamma: float = 0, levels: int = LEVELS) -> Kernel:
    if name == Gaussian.name:
        return Gaussian(budget, gamma)
    return Intersection(budget, levels) if name == Intersection.name else Kernel(budget)


def _histograms(rows: csr_array) -> csr_array:
    return divide_rows(rows, row_sums(rows, rows.data))


@compiled
def _corner_weights(
    values: Array, columns: Array, starts: Array, corners: Array, first_corners: Array
) -> tuple[Array, Array, Array]:
    weights = np.empty(2 * len(values), np.float32)
    places = np.empty(2 * len(values), np.int32)
    new_starts = np.zeros(len(starts), np.int32)
    size = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            first, end = first_corners[columns[at]], first_corners[columns[at] + 1]
            if first == end:
                continue
            value = min(values[at], corners[end - 1])  # Flat past the last corner.
            above = first
            while corners[above] < value and above < end - 1:
                above += 1
            below = corners[above - 1] if above > first else np.float32(0)
            share = (value - below) / (corners[above] - below)
            weights[size], places[size] = share, above
            weights[size + 1], places[size + 1] = 1 - share, above - 1
            size += 2 if above > first and share < 1 else 1
        new_starts[row + 1] = size
    return weights[:size], places[:size], new_starts
