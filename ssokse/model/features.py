"""The blocks of features that the encoder reads.

A block says how it is computed from weighted rows, which training needs, and how a linear map of
it folds into a table with one row a term, which makes annotating fast.
"""

from collections.abc import Callable
from dataclasses import dataclass

from scipy.sparse import csr_array

from ssokse.model.kernels import Kernel
from ssokse.native.arrays import Array, steady_product
from ssokse.native.tables import PackedTable, product

Encode = Callable[[csr_array], Array]  # From weighted rows to dense ones.


@dataclass(frozen=True)
class KernelFeatures:
    """The paper's K(x, B), turned by a basis if there is one."""

    kernel: Kernel
    basis: Array | None  # (b, m): whitens K(B, B), then turns to the principal axes.

    def __call__(self, rows: csr_array) -> Array:
        similarities = self.kernel(rows)
        return similarities if self.basis is None else similarities @ self.basis

    def fold(self, matrix: Array) -> Encode:
        """The fastest way to `self(rows) @ matrix`."""
        kernel = self.kernel
        if self.basis is not None:
            matrix = steady_product(self.basis, matrix)
        if not kernel.folds:
            return lambda rows: kernel(rows) @ matrix
        table = PackedTable(product(kernel.table, matrix))
        return lambda rows: table(kernel.lift(rows))
