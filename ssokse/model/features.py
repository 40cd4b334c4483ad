"""The blocks of features that the encoder reads.

A block says how it is computed from weighted rows, which training needs, and how a linear map of
it folds into a table with one row a term, which makes annotating fast.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from scipy.sparse import csr_array

from ssokse.model.kernels import Kernel
from ssokse.native.arrays import Array, steady_product
from ssokse.native.sparse import padded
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
        kernel, on_budget = self.kernel, self._on_budget(matrix)
        if not kernel.folds:
            return lambda rows: kernel(rows) @ on_budget
        shape = kernel.table.shape[0], matrix.shape[1]
        table = PackedTable.from_blocks(shape, lambda part: product(kernel.table[part], on_budget))
        return lambda rows: table(kernel.lift(rows))

    def widened(self, spellings: csr_array) -> Self:
        """With more terms. `spellings` (new terms, old terms) has each as a sum of old ones."""
        budget = self.kernel.budget
        wider = padded(budget, (budget.shape[0], sum(spellings.shape)))
        return replace(self, kernel=self.kernel.on(wider))

    def _on_budget(self, matrix: Array) -> Array:
        return matrix if self.basis is None else steady_product(self.basis, matrix)


@dataclass(frozen=True)
class TaughtFeatures(KernelFeatures):
    """The kernel's features, plus what a teacher taught about each term."""

    table: PackedTable  # (terms, m)

    def __call__(self, rows: csr_array) -> Array:
        return super().__call__(rows) + self.table(rows)

    def fold(self, matrix: Array) -> Encode:
        kernel, shape = self.kernel, (len(self.table.scales), matrix.shape[1])
        if type(kernel) is not Kernel:
            own = super().fold(matrix)
            taught = PackedTable.from_blocks(shape, lambda part: self.table[part] @ matrix)
            return lambda rows: own(rows) + taught(rows)
        # The linear kernel's table has the same rows, so a teacher costs no second product.
        on_budget = self._on_budget(matrix)
        return PackedTable.from_blocks(
            shape, lambda part: product(kernel.table[part], on_budget) + self.table[part] @ matrix
        )

    def widened(self, spellings: csr_array) -> Self:
        """A new stem keeps the meaning that its pieces gave it while it was unknown."""
        return replace(
            super().widened(spellings), table=self.table.with_rows(self.table(spellings))
        )
