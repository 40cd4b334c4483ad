"""Find each document's candidate labels, and the evidence for each, which a ranker weighs."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssokse.model.label_index import AXIS_SCALE, ExampleIndex, Limits, NameIndex
from ssokse.model.shortlist import Candidates
from ssokse.model.space import Space
from ssokse.native.arrays import Array, unit
from ssokse.native.search import affordable, best_products, dense_dots, products_at, sparse_dots
from ssokse.native.sparse import (
    divide_rows,
    largest_per_row,
    present,
    row_maxima,
    row_sums,
    with_values,
)

# Stored rankers were fitted to this file's formulas, so a change needs a new model format.
# The constants were chosen on held-out training documents.
LOOKALIKE_SAY = 0.5  # In the choice of candidates, where each other source has one.
NAME_SAY = 0.3  # What a whole name says even if its mentions were never right.
IMAGINED_MENTIONS = 2  # At the precision of all names, so that a rare name starts from that.
_FILLER = 1e-6  # The score of the commonest labels, which take any places that are left.
_TINY = np.float32(1e-6)  # Keeps a division by zero from a document that met nothing.


class Queries(NamedTuple):
    """Documents, as the search reads them."""

    rows: csr_array  # Weighted terms.
    titles: csr_array  # The same, of their titles alone.
    embeddings: Array

    @classmethod
    def of(
        cls, space: Space, rows: csr_array, titles: csr_array | None, embeddings: Array
    ) -> "Queries":
        """`titles` has counts, of which only the terms matter. Count vectors have none."""
        titles = csr_array(rows.shape, dtype=np.float32) if titles is None else titles
        return cls(rows, space.rows(present(titles)), embeddings)


class Retriever:
    def __init__(self, names: NameIndex, examples: ExampleIndex, limits: Limits) -> None:
        self.names, self.examples, self.limits = names, examples, limits
        mentions, right = examples.mentions, examples.right_mentions
        usual = right.sum() / max(mentions.sum(), 1)
        precision = (right + IMAGINED_MENTIONS * usual) / (mentions + IMAGINED_MENTIONS)
        self._name_trust = np.sqrt(precision, dtype=np.float32)
        traits = [
            np.log1p(examples.counts),
            np.log1p(mentions),
            (right + 0.5) / (examples.counts + 1),  # How many of its documents name it.
            np.log1p(np.diff(names.terms.indptr)),
        ]
        self._traits = np.array(traits, np.float32)
        self._commonest = np.sort(np.argsort(-examples.counts, kind="stable")[: limits.places])

    def search(self, queries: Queries) -> tuple[Candidates, Array]:
        """The shortlists, and the features of each place: (features, documents, places)."""
        examples, limits = self.examples, self.limits
        heaviest = largest_per_row(queries.rows, limits.terms)
        for_neighbours = affordable(heaviest, examples.by_term, limits.documents)
        neighbours = best_products(for_neighbours, examples.by_term, limits.neighbours)
        heaviest = affordable(heaviest, examples.centroids, limits.labels)
        columns, first_scores = self._candidates(queries.rows, heaviest, neighbours)
        features = [
            first_scores,
            np.log1p(np.diff(queries.rows.indptr), dtype=np.float32)[:, None],
            *self._traits[:, columns],
            *self._of_neighbours(neighbours, columns),
            *self._of_centroids(heaviest, queries.titles, columns),
            *self._of_names(queries, columns),
            *self._of_meaning(unit(queries.embeddings) / AXIS_SCALE, columns),
        ]
        return Candidates(columns, len(self._name_trust)), np.array(np.broadcast_arrays(*features))

    def _candidates(
        self, rows: csr_array, heaviest: csr_array, neighbours: csr_array
    ) -> tuple[Array, Array]:
        """The labels that four sources favour most in sum, and those sums."""
        count, places = rows.shape[0], len(self._commonest)
        voted = best_products(_votes(neighbours, 2), self.examples.labels, places)
        near = best_products(heaviest, self.examples.centroids, places)
        named = best_products(present(rows), self.names.by_term, places)
        named.data = named.data**2 * (NAME_SAY + self._name_trust[named.indices])
        spelt = best_products(rows, self.names.lookalikes, places)
        starts = np.arange(count + 1, dtype=np.int32) * places
        filling = np.full(count * places, _FILLER, np.float32), np.tile(self._commonest, count)
        total = _relative(voted) + _relative(near) + named + LOOKALIKE_SAY * _relative(spelt)
        total += csr_array((*filling, starts), total.shape)
        best = largest_per_row(total.sorted_indices(), places)
        return best.indices.astype(np.int32).reshape(-1, places), best.data.reshape(-1, places)

    def _of_neighbours(self, neighbours: csr_array, columns: Array) -> list[Array]:
        labels = self.examples.labels
        broad, sharp = (products_at(_votes(neighbours, n), labels, columns)[0] for n in (2, 6))
        _, nearest_example = products_at(neighbours, labels, columns)
        return [np.sqrt(broad), np.sqrt(sharp), nearest_example, row_maxima(neighbours)[:, None]]

    def _of_centroids(self, heaviest: csr_array, titles: csr_array, columns: Array) -> list[Array]:
        cosines, strongest = products_at(heaviest, self.examples.centroids, columns)
        of_title, _ = products_at(titles, self.examples.centroids, columns)
        rates, surest = products_at(heaviest, self.examples.rates, columns)
        best = cosines.max(1, keepdims=True)
        return [
            *(cosines, best, cosines / (best + _TINY), strongest, of_title),
            *(np.sqrt(rates), np.sqrt(surest)),
        ]

    def _of_names(self, queries: Queries, columns: Array) -> list[Array]:
        trust = self._name_trust[columns]
        features = [trust, sparse_dots(queries.rows, self.names.terms, columns)]
        for terms in present(queries.rows), present(queries.titles):
            coverage = sparse_dots(terms, self.names.terms, columns)
            subwords = present(terms @ self.names.spellings)
            spelt = sparse_dots(subwords, self.names.subwords, columns)
            features += [coverage, np.square(np.square(coverage)) * trust, spelt]
        return features

    def _of_meaning(self, embeddings: Array, columns: Array) -> list[Array]:
        cosines = dense_dots(embeddings, self.examples.axes, columns)
        with_names = dense_dots(embeddings, self.names.axes, columns)
        return [cosines, cosines - cosines.max(1, keepdims=True), with_names]


def _votes(neighbours: csr_array, power: int) -> csr_array:
    """Each neighbour's share of one vote. A higher power leaves more to the nearest."""
    weights = _relative(neighbours).data ** power
    return divide_rows(with_values(neighbours, weights), row_sums(neighbours, weights))


def _relative(rows: csr_array) -> csr_array:
    return divide_rows(rows, row_maxima(rows))
