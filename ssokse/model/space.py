"""What a model learns without labels: term weights, features, and their moments in the corpus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.features import Encode, KernelFeatures
from ssokse.model.kernels import Kernel
from ssokse.model.weighting import weigh
from ssokse.native.arrays import Array, steady_product
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts
from ssokse.text.terms import Kind


@dataclass(frozen=True)
class Space:
    """A document is a weighted row x of terms, and the encoder reads m features k of that row.

    The reconstruction loss of a whole corpus depends on it only through the mean of k kᵀ. So
    one pass over the shards stands for every document at every training step.
    """

    term_weights: Array  # (terms,)
    kinds: Array  # (terms,): each one's Kind
    features: KernelFeatures
    mean: Array  # (m,): of k
    moments: Array  # (m, m): the mean of k kᵀ
    documents: int  # That the mean and the moments are of.
    shrinkage: Array  # (r,): the scale at which the labels read each axis of the code.
    normalised: bool  # Whether they read it centred and at length one.
    direct_scale: float  # Of x beside the code, where one penalty covers the weights of both.

    @property
    def rank(self) -> int:
        return len(self.shrinkage)

    @property
    def whitened(self) -> bool:
        """Whether the features are orthonormal axes of the kernel's space, largest first."""
        return self.features.basis is not None

    @property
    def additive(self) -> bool:
        """Whether a row has length one as a whole, and its features are a sum over its terms."""
        return self._groups is None and type(self.features.kernel) is Kernel

    def rows(self, counts: csr_array) -> csr_array:
        """x: words, pairs and sub-words, each at unit length."""
        return weigh(counts, self.term_weights, self._groups)

    def words_in(self, counts: csr_array) -> int:
        """How many of the counted terms are whole words that the corpus has."""
        return int(_stem_total(*parts(counts)[:2], self.kinds))

    @cached_property
    def _groups(self) -> Array | None:
        apart = np.isin(self.kinds, [Kind.PAIR, Kind.SUBWORD])
        groups = np.where(apart, self.kinds, 0).astype(np.uint8)
        return groups if groups.any() else None

    def first_encoder(self, seed: int) -> Array:
        """(m, r): kernel PCA, the optimum of reconstruction; or else small random weights."""
        shape = len(self.mean), self.rank
        if self.whitened:
            return np.eye(*shape, dtype=np.float32)
        return np.random.default_rng(seed).normal(0, 0.01, shape).astype(np.float32)

    def starting_codes(self, seed: int) -> tuple[Encode, Array]:
        """How the first encoder encodes rows, and the mean of its codes."""
        encoder = self.first_encoder(seed) * self.shrinkage
        return self.features.fold(encoder), steady_product(self.mean, encoder)


@compiled
def _stem_total(counts: Array, columns: Array, kinds: Array) -> float:
    total = 0.0
    for at in range(len(counts)):
        total += counts[at] if kinds[columns[at]] == Kind.STEM.value else 0
    return total
