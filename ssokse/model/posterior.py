"""The fast path from weighted rows to logits: a model folded into a few tables."""

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.kernels import Kernel
from ssokse.model.model import DIRECT_SCALE, Weights
from ssokse.native.arrays import Array, lengths, steady_product
from ssokse.native.sparse import narrowed
from ssokse.native.tables import PackedTable, dense_product, product
from ssokse.settings import Settings
from ssokse.training.names import Names
from ssokse.training.space import Space

DENSE_LIMIT = 32_000_000  # Terms x labels up to which the direct table is held dense.


class Posterior:
    def __init__(
        self, space: Space, kernel: Kernel, names: Names, weights: Weights, settings: Settings
    ) -> None:
        encoder = weights.encoder * space.shrinkage
        self.encode = kernel.then(space.unfold(encoder))
        self.centre = steady_product(space.mean, encoder) if settings.uses("shrinkage") else None
        semantic_gain, term_gain = weights.gains
        self.head = weights.head + semantic_gain * names.axes
        self.bias = weights.bias
        self.direct = narrowed((DIRECT_SCALE * weights.direct + term_gain * names.rows).T.tocsr())
        self._packed = (
            PackedTable(self.direct) if np.prod(self.direct.shape) <= DENSE_LIMIT else None
        )

    def embed(self, rows: csr_array) -> Array:
        """(rows, r): the semantic vectors, as the label head reads them."""
        codes = self.encode(rows)
        if self.centre is not None:
            codes -= self.centre
            codes /= lengths(codes)
        return codes

    def logits(self, rows: csr_array, embeddings: Array | None = None) -> Array:
        """(rows, labels), before calibration."""
        logits = dense_product(self.embed(rows) if embeddings is None else embeddings, self.head)
        logits += self._packed(rows) if self._packed else product(rows, self.direct)
        logits += self.bias
        return logits
