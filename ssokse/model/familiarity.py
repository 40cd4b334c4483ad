"""Whether a document is like those of the training corpus, judged by its stems alone.

Two measures, each a mean over the document's distinct stems and its unknown words, catch
different strangers:

- coverage: how well the corpus knows the words. A small corpus has not met a stranger's.
- typicality: how common and how topical they are there. A large corpus has met nearly all words.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts


@dataclass(frozen=True)
class Familiarity:
    worth: Array  # (terms, 3): a term's coverage and typicality, and 1 if it counts as a word
    # Each measure starts from a few imagined words, so that one word never decides it.
    prior: Array  # (2, 2): their number, and their summed worth
    cuts: Array  # (2,): a document under either is unfamiliar
    patience: float  # The power of a document's share of unknown words by which its scores fade.
    # What `worth` came from, for updates.
    frequencies: Array  # (terms,)
    topicality: Array  # (terms,)
    documents: int

    def judge(self, counts: csr_array, unknown: Array) -> tuple[Array, Array]:
        """Whether each document is unfamiliar, and the share of its evidence that stands."""
        measures, unknown_share = self.measure(counts, unknown)
        return np.asarray((measures < self.cuts).any(1)), 1 - unknown_share**self.patience

    def measure(self, counts: csr_array, unknown: Array) -> tuple[Array, Array]:
        """(documents, 2) measures, and each document's share of unknown words."""
        sums = _sums(*parts(counts)[1:], self.worth)
        words = sums[:, 2] + unknown
        measures = (sums[:, :2] + self.prior[1]) / (words[:, None] + self.prior[0])
        return measures, (unknown / (words + 1)).astype(np.float32)


@compiled
def _sums(columns: Array, starts: Array, worth: Array) -> Array:
    sums = np.empty((len(starts) - 1, 3), np.float32)
    for row in range(len(sums)):
        coverage = typicality = words = np.float32(0)
        for column in columns[starts[row] : starts[row + 1]]:
            coverage += worth[column, 0]
            typicality += worth[column, 1]
            words += worth[column, 2]
        sums[row, 0], sums[row, 1], sums[row, 2] = coverage, typicality, words
    return sums
