"""The forward pass with its linear steps folded into tables that have one row a term."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from ssokse.model.features import Encode
from ssokse.model.forward import Backend, Forward, Names, Weights
from ssokse.model.space import Space
from ssokse.native.arrays import TINY, Array, blocks, lengths
from ssokse.native.compiler import compiled
from ssokse.native.sparse import narrowed, with_values
from ssokse.native.tables import PackedTable, dense_product, product

NUMPY = Backend(dots=dense_product, lengths=lengths)
DENSE_LIMIT = 32_000_000  # Terms x labels up to which the direct table is held dense: 64 MB.


class FoldedModel:
    def __init__(self, space: Space, names: Names, weights: Weights) -> None:
        self.forward = Forward(space, weights, names.axes, NUMPY)
        self._encode = space.features.fold(self.forward.encoder)
        self._direct = narrowed(self.forward.direct_path(weights.direct, names.rows).T.tocsr())
        small = np.prod(self._direct.shape) <= DENSE_LIMIT
        self._packed = PackedTable.of(self._direct) if small else None

    def embed(self, rows: csr_array) -> Array:
        """(rows, r): the semantic vectors."""
        return np.asarray(self.forward.embed(self._encode(rows)))

    def logits(
        self, rows: csr_array, embeddings: Array | None = None, trust: Array | None = None
    ) -> Array:
        """(rows, labels), before calibration. `trust` scales each row's evidence, but no bias."""
        embeddings = self.embed(rows) if embeddings is None else embeddings
        logits: Array = self.forward.logits(embeddings, self._direct_path(rows))
        if trust is not None:
            logits *= trust[:, None]
            logits += np.outer(1 - trust, self.forward.weights.bias)
        return logits

    def logits_without(self, rows: csr_array, row: Array, alone: csr_array) -> Array:
        """The logits of each `row`, less its one term in `alone` and back at length one.

        It takes that term from the row's sums, so the space must be `additive`.
        """
        scale = 1 / np.sqrt(np.maximum(1 - alone.data**2, TINY))[:, None]

        def remainder(linear: Encode) -> Array:
            sums = linear(rows)[row]
            sums -= linear(alone)
            sums *= scale
            return sums

        embeddings = self.forward.embed(remainder(self._encode))
        return np.asarray(self.forward.logits(embeddings, remainder(self._direct_path)))

    def pulls(self, rows: csr_array, label: Array) -> csr_array:
        """To first order, what each term of each row adds to the logit of that row's label."""
        labels = np.repeat(label, np.diff(rows.indptr))
        if self._packed:
            return with_values(rows, rows.data * self._pull_table.at(rows.indices, labels))
        semantic = _paired_dots(self._term_codes, rows.indices, self.forward.head, labels)
        return with_values(rows, rows.data * (semantic + self._direct[rows.indices, labels]))

    def term_pulls(self, labels: slice) -> Array:
        """(labels, terms): the same for every term, at a weight of one."""
        return np.asarray(self.forward.head[labels] @ self._term_codes.T + self._direct.T[labels])

    def _direct_path(self, rows: csr_array) -> Array:
        return self._packed(rows) if self._packed else product(rows, self._direct)

    @cached_property
    def _pull_table(self) -> PackedTable:
        head, codes = self.forward.head, self._term_codes
        return PackedTable.from_blocks(
            self._direct.shape, lambda part: codes[part] @ head.T + self._direct[part]
        )

    @cached_property
    def _term_codes(self) -> Array:
        """(terms, r): how far each term alone moves the semantic vector of a usual document."""
        space, terms = self.forward.space, self._direct.shape[0]
        alone = eye_array(terms, dtype=np.float32, format="csr")
        codes = np.vstack([self._encode(alone[part]) for part in blocks(terms, 4096)])
        codes -= self._encode(csr_array((1, terms), dtype=np.float32))
        if space.normalised:
            variances = (np.diag(space.moments) - space.mean**2)[: space.rank]
            codes /= np.sqrt(abs(variances @ space.shrinkage**2) + TINY)
        return codes


@compiled
def _paired_dots(left: Array, left_rows: Array, right: Array, right_rows: Array) -> Array:
    dots = np.empty(len(left_rows), np.float32)
    for pair in range(len(dots)):
        one, other, total = left[left_rows[pair]], right[right_rows[pair]], np.float32(0)
        for axis in range(len(one)):
            total += one[axis] * other[axis]
        dots[pair] = total
    return dots
