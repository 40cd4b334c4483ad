"""The first two moments of a corpus's features, in one streaming pass."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.features import Encode
from ssokse.native.arrays import Array
from ssokse.native.threads import in_parallel
from ssokse.progress import bar


class Moments(NamedTuple):
    mean: Array  # Of k,
    products: Array  # and of k kᵀ.
    documents: int

    def merged(self, other: "Moments") -> "Moments":
        documents = self.documents + other.documents
        share = other.documents / documents
        mean = self.mean + share * (other.mean - self.mean)
        return Moments(mean, self.products + share * (other.products - self.products), documents)


def measure(features: Encode, corpus: Iterable[csr_array]) -> Moments:
    def sums(counts: csr_array) -> tuple[Array, Array, int]:
        block = features(counts)
        return block.sum(0, dtype=np.float64), block.T @ block, len(block)

    total, products, documents = np.zeros(1), np.zeros(1), 0
    with bar("Measuring the corpus", unit=" documents", unit_scale=True) as shown:
        for block_total, block_products, size in in_parallel(sums, corpus):
            total, products = total + block_total, products + block_products
            documents += size
            shown.update(size)
    return Moments(total / max(documents, 1), products / max(documents, 1), documents)
