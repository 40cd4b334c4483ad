"""Which pairs of term and label get a direct weight, and how TensorFlow holds those weights.

Where all pairs fit, they are one dense matrix. With very many labels, each label keeps its own
heaviest terms, and the weights are one flat vector.
"""

from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.sparse import largest_per_row, with_values
from ssokse.training.examples import Examples

DIRECT_LIMIT = 6_000_000  # Weights. The optimiser holds three numbers for each.
SHARED_TERMS = 2000  # With room for fewer terms than this, each label gets terms of its own.


class Cells(NamedTuple):
    """The non-zero cells of a batch's rows, laid out for `DirectPath.product`."""

    places: Array  # (k, 2)
    values: Array  # (k,)
    weights: Array  # (k,): where each one's weight is, if they are a flat vector; else (0,)


class DirectPath(Protocol):
    def pack(self, direct: csr_array) -> Array:
        """From a (labels, terms) matrix to the array that is trained."""

    def unpack(self, weights: Array) -> csr_array: ...

    def cells(self, rows: Array, labels: Array) -> Cells: ...

    @staticmethod
    def product(
        cells: Cells, weights: tf.Tensor, labels: tf.Tensor | None, shape: tf.Tensor
    ) -> tf.Tensor:
        """(rows, labels): x times the weights. `labels` is None if the batch has them all."""


class DirectTerms:
    """The terms that may have direct weights, in any fold."""

    def __init__(self, examples: Examples, wanted: bool) -> None:
        frequencies, room = np.bincount(examples.rows.indices), DIRECT_LIMIT // examples.label_count
        terms = np.flatnonzero(frequencies) if wanted else np.zeros(0, np.int64)
        self.pruned = room < min(len(terms), SHARED_TERMS)
        if self.pruned:
            # Common terms would be most of the work, and the semantic path knows them well.
            self.terms = terms[frequencies[terms] <= max(examples.count // 100, 100)]
        else:
            self.terms = np.sort(terms[np.argsort(-frequencies[terms], kind="stable")[:room]])
        self.examples, self.rows = examples, examples.rows[:, self.terms]
        self.kind: type[Dense | Pruned] = Pruned if self.pruned else Dense

    def spread(self, narrow: csr_array) -> csr_array:
        """From columns for these terms to columns for all."""
        parts = narrow.data, self.terms[narrow.indices], narrow.indptr
        return csr_array(parts, (narrow.shape[0], self.examples.rows.shape[1]))


class Dense:
    """Weights are (terms, labels), and cells are (document, term)."""

    def __init__(self, chosen: DirectTerms, training_rows: Array) -> None:
        self.chosen = chosen

    def pack(self, direct: csr_array) -> Array:
        return np.asarray(direct[:, self.chosen.terms].T.toarray())

    def unpack(self, weights: Array) -> csr_array:
        return self.chosen.spread(csr_array(weights.T))

    def cells(self, rows: Array, labels: Array) -> Cells:
        found = self.chosen.rows[rows].tocoo()
        places = np.column_stack(found.coords).astype(np.int64)
        return Cells(places, found.data, np.zeros(0, np.int64))

    @staticmethod
    def product(
        cells: Cells, weights: tf.Tensor, labels: tf.Tensor | None, shape: tf.Tensor
    ) -> tf.Tensor:
        if labels is not None:
            weights = tf.gather(weights, labels, axis=1)
        size = [shape[0], tf.shape(weights, tf.int64)[0]]
        return tf.sparse.sparse_dense_matmul(
            tf.SparseTensor(cells.places, cells.values, size), weights
        )


class Pruned:
    """Weights are flat, and cells are (document, label), one for each weight that they meet."""

    def __init__(self, chosen: DirectTerms, training_rows: Array) -> None:
        self.chosen, examples = chosen, chosen.examples
        together = (
            csr_array(examples.targets.positive[training_rows].T) @ chosen.rows[training_rows]
        )
        kept = largest_per_row(together.sorted_indices(), DIRECT_LIMIT // examples.label_count)
        self.numbers = with_values(kept, np.arange(kept.nnz))  # (labels, terms)

    def pack(self, direct: csr_array) -> Array:
        return np.asarray(direct[:, self.chosen.terms][self.numbers.tocoo().coords])

    def unpack(self, weights: Array) -> csr_array:
        return self.chosen.spread(with_values(self.numbers, weights))

    def cells(self, rows: Array, labels: Array) -> Cells:
        kept = self.numbers[labels].tocoo()
        found = csr_array(self.chosen.rows[rows].T)[kept.col].tocoo()
        places = np.column_stack([found.col, kept.row[found.row]]).astype(np.int64)
        return Cells(places, found.data, kept.data[found.row])

    @staticmethod
    def product(
        cells: Cells, weights: tf.Tensor, labels: tf.Tensor | None, shape: tf.Tensor
    ) -> tf.Tensor:
        return tf.scatter_nd(cells.places, cells.values * tf.gather(weights, cells.weights), shape)
