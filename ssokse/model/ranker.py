"""The model of a corpus with very many labels: a search for candidates, and their ranker."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.label_index import ExampleIndex, Limits, NameIndex
from ssokse.model.retrieval import Queries, Retriever
from ssokse.model.shortlist import Shortlist
from ssokse.native.arrays import Array, blocks
from ssokse.native.sparse import with_values

_PAIRS_AT_ONCE = 4096  # Their hidden layer then stays in the processor's cache.
_ANY_TERM = 0.01  # Of its weight: the pull of a term that may act only through the neighbours.


class Network(NamedTuple):
    """One hidden layer of rectified units. All labels share it."""

    hidden: Array  # (features, units)
    hidden_bias: Array  # (units,)
    output: Array  # (units,)
    output_bias: Array  # (1,)

    def __call__(self, features: Array) -> Array:
        """From (features, documents, places) to logits, (documents, places)."""
        pairs = features.reshape(len(features), -1).T
        logits = np.empty(len(pairs), np.float32)
        for part in blocks(len(pairs), _PAIRS_AT_ONCE):
            units = pairs[part] @ self.hidden
            units += self.hidden_bias
            logits[part] = np.maximum(units, 0, out=units) @ self.output + self.output_bias
        return logits.reshape(features.shape[1:])


@dataclass(frozen=True)
class Ranker:
    names: NameIndex
    examples: ExampleIndex
    limits: Limits
    network: Network

    def logits(self, queries: Queries, trust: Array | None = None) -> tuple[Shortlist, Array]:
        """Each document's candidates and their logits. `trust` scales a document's odds."""
        shortlist, features = self._retriever.search(queries)
        logits = self.network(features)
        if trust is not None:
            logits += np.log(np.maximum(trust, 1e-6))[:, None]
        return shortlist, logits

    def pulls(self, rows: csr_array, label: Array) -> csr_array:
        """Roughly, what each term of each row does for that row's label."""
        cells = rows.indices, np.repeat(label, np.diff(rows.indptr))
        tables = self.examples.centroids, self.names.by_term, self.names.lookalikes
        return with_values(rows, rows.data * (sum(each[cells] for each in tables) + _ANY_TERM))

    def term_pulls(self) -> csr_array:
        """(labels, terms): the weights of each label's centroid and of its name."""
        return csr_array(self.examples.centroids.T + self.names.terms)

    @cached_property
    def _retriever(self) -> Retriever:
        return Retriever(self.names, self.examples, self.limits)
