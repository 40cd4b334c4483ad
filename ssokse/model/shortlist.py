"""The labels that are scored for each document: all of a model's, or a few candidates.

Scores, choices and truths are arrays of (documents, places), and a shortlist says which label
stands in each place. A label that is off a document's list scores zero and is never given.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ssokse.corpus.targets import Targets
from ssokse.native.arrays import Array

Cells = tuple[Array | slice, Array | int]  # An index into (documents, places).


class Shortlist(ABC):
    @abstractmethod
    def __getitem__(self, rows: Array | slice) -> "Shortlist":
        """The lists of some of the documents."""

    @abstractmethod
    def labels_at(self, rows: Array, places: Array) -> Array:
        """The label's column, for each pair of a row and a place."""

    @abstractmethod
    def places_of(self, labels: Array) -> tuple[Array, Array]:
        """Given a label for each document, the rows that list theirs, and its place in each."""

    @abstractmethod
    def take(self, per_label: Array) -> Array:
        """The value of the label in each place. It broadcasts to (documents, places)."""

    @abstractmethod
    def cells_of(self, labels: Iterable[int]) -> Iterator[Cells]:
        """Where each of these labels stands."""

    @abstractmethod
    def totals(self, values: Array) -> Array:
        """(labels,): the sum of each label's values."""

    @abstractmethod
    def spread(self, values: Array) -> Array:
        """(documents, labels), with zero for a label that is off the list."""

    @abstractmethod
    def sparse(self, values: Array) -> csr_array:
        """The same, as a sparse matrix."""

    @abstractmethod
    def truth(self, targets: Targets, rows: Array | slice, places: int) -> tuple[Array, Array]:
        """Whether the label in each place applies, and whether it was checked.

        `rows` are these documents' rows in `targets`, which may have further labels.
        """

    def missed(self, positive: csr_array, applies: Array) -> csr_array:
        """Those of the documents' true labels that are off their lists."""
        listed = self.sparse(applies)
        listed.resize(positive.shape)
        return positive - listed


class AllLabels(Shortlist):
    """The simple case: a label's place is its column."""

    def __getitem__(self, rows: Array | slice) -> Shortlist:
        return self

    def labels_at(self, rows: Array, places: Array) -> Array:
        return places

    def places_of(self, labels: Array) -> tuple[Array, Array]:
        return np.arange(len(labels)), labels

    def take(self, per_label: Array) -> Array:
        return per_label

    def cells_of(self, labels: Iterable[int]) -> Iterator[Cells]:
        return ((slice(None), label) for label in labels)

    def totals(self, values: Array) -> Array:
        return np.asarray(values.sum(0))

    def spread(self, values: Array) -> Array:
        return values

    def sparse(self, values: Array) -> csr_array:
        return csr_array(values)

    def truth(self, targets: Targets, rows: Array | slice, places: int) -> tuple[Array, Array]:
        applies, checked = targets.dense(rows, slice(places))
        return applies > 0, checked > 0


ALL_LABELS: Shortlist = AllLabels()


@dataclass(frozen=True)
class Candidates(Shortlist):
    columns: Array  # (documents, places). No row holds a label twice.
    label_count: int

    def __getitem__(self, rows: Array | slice) -> Shortlist:
        return Candidates(self.columns[rows], self.label_count)

    def labels_at(self, rows: Array, places: Array) -> Array:
        return np.asarray(self.columns[rows, places])

    def places_of(self, labels: Array) -> tuple[Array, Array]:
        rows, places = np.nonzero(self.columns == labels[:, None])
        return rows, places

    def take(self, per_label: Array) -> Array:
        return np.asarray(per_label[self.columns])

    def cells_of(self, labels: Iterable[int]) -> Iterator[Cells]:
        order = np.argsort(self.columns, axis=None, kind="stable")
        starts = np.concatenate([[0], np.cumsum(self.totals(np.ones(self.columns.shape)))])
        for label in labels:
            own = order[int(starts[label]) : int(starts[label + 1])]
            yield np.divmod(own, self.columns.shape[1])

    def totals(self, values: Array) -> Array:
        return np.bincount(self.columns.ravel(), values.ravel(), self.label_count)

    def spread(self, values: Array) -> Array:
        dense = np.zeros((len(values), self.label_count), values.dtype)
        np.put_along_axis(dense, self.columns, values, 1)
        return dense

    def sparse(self, values: Array) -> csr_array:
        rows, places = np.nonzero(values)
        cells = rows, self.columns[rows, places]
        return csr_array((values[rows, places], cells), (len(values), self.label_count))

    def truth(self, targets: Targets, rows: Array | slice, places: int) -> tuple[Array, Array]:
        applies, denied = (
            self._held_by(targets.positive[rows]),
            self._held_by(targets.negative[rows]),
        )
        return applies, applies | denied | (self.columns < targets.checked_columns[rows, None])

    def _held_by(self, matrix: csr_array) -> Array:
        cells, held = matrix.tocoo(), np.zeros(self.columns.shape, bool)
        found, places = self[cells.row].places_of(cells.col)
        held[cells.row[found], places] = True
        return held


def joined(parts: Sequence[Shortlist]) -> Shortlist:
    """One model's lists for several blocks of documents."""
    listed = [part for part in parts if isinstance(part, Candidates)]
    if not listed:
        return ALL_LABELS
    return Candidates(np.vstack([part.columns for part in listed]), listed[0].label_count)
