"""The model of a corpus with very many labels: a search for candidates, and their ranker."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.label_index import ExampleIndex, Limits, NameIndex
from ssokse.model.retrieval import Queries, Retriever
from ssokse.model.shortlist import Shortlist
from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import with_values

_ANY_TERM = 0.01  # Of its weight: the pull of a term that may act only through the neighbours.


class Network(NamedTuple):
    """One hidden layer of rectified units. All labels share it."""

    hidden: Array  # (features, units)
    hidden_bias: Array  # (units,)
    output: Array  # (units,)
    output_bias: Array  # (1,)

    def __call__(self, features: Array) -> Array:
        """From (features, documents, places) to logits, (documents, places)."""
        weights = (np.ascontiguousarray(each, np.float32) for each in self)
        return _forward(np.ascontiguousarray(features, np.float32), *weights)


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


@compiled
def _forward(
    features: Array, hidden: Array, hidden_bias: Array, output: Array, output_bias: Array
) -> Array:
    """A document at a time, since BLAS would round its scores by where it stands in a batch."""
    _, documents, places = features.shape
    logits = np.full((documents, places), output_bias[0], np.float32)
    own, unit = np.empty((len(features), places), np.float32), np.empty(places, np.float32)
    for row in range(documents):
        for feature in range(len(own)):
            for place in range(places):
                own[feature, place] = features[feature, row, place]
        for number in range(len(output)):
            unit[:] = hidden_bias[number]
            for feature in range(len(own)):
                weight = hidden[feature, number]
                for place in range(places):
                    unit[place] += weight * own[feature, place]
            for place in range(places):
                logits[row, place] += output[number] * max(unit[place], np.float32(0))
    return logits
