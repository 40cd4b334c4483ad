"""What labelled documents say about each label: it applies, it does not, or it was not checked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.corpus.vectors import label_matrix
from ssokse.native.arrays import Array


@dataclass(frozen=True)
class Targets:
    positive: csr_array  # (documents, labels)
    negative: csr_array  # Only those that were denied by name.
    # (documents,): a label in an earlier column than this is absent unless it is positive.
    checked_columns: Array

    @classmethod
    def of(cls, table: pa.Table | pa.RecordBatch, labels: Sequence[str]) -> "Targets":
        positive, negative = (
            label_matrix(table[name], labels) for name in ("labels", "not_labels")
        )
        return cls(positive, negative, checked_columns(table, len(labels)))

    @property
    def partial(self) -> Array:
        """Whether each document was checked only for the labels that it names."""
        return np.asarray(self.checked_columns == 0)

    def dense(
        self, rows: Array | slice, labels: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """Whether each label applies, and whether it was checked, as ones and zeros."""
        applies = self.positive[rows][:, labels].toarray()
        checked = np.ones_like(applies)
        count, ends = self.positive.shape[1], self.checked_columns[rows]
        if (ends < count).any():
            named = applies + self.negative[rows][:, labels].toarray() > 0
            checked[:] = named | (np.arange(count)[labels] < ends[:, None])
        return applies, checked

    def base_rates(self, rows: Array) -> Array:
        """Each label's share of `rows`, smoothed by one document at the rate of all labels."""
        positives = self.positive[rows].sum(0)
        checked = self.times_checked(rows)
        overall = (positives.sum() + 0.5) / (checked.sum() + 1)
        return np.asarray((positives + overall) / (checked + 1), np.float32)

    def times_checked(self, rows: Array) -> Array:
        """For each label, how many of `rows` say whether it applies."""
        count, ends = self.positive.shape[1], self.checked_columns[rows]
        unchecked = np.bincount(ends, minlength=count + 1).cumsum()[:count]
        _, beyond = self._named_beyond_end(rows)
        return np.asarray(len(rows) - unchecked + np.bincount(beyond, minlength=count))

    def labels_checked(self, rows: Array) -> Array:
        """For each of `rows`, of how many labels it says whether they apply."""
        beyond, _ = self._named_beyond_end(rows)
        return np.asarray(self.checked_columns[rows] + np.bincount(beyond, minlength=len(rows)))

    def _named_beyond_end(self, rows: Array) -> tuple[Array, Array]:
        """The place in `rows`, and the label, of each pair that was checked only by name."""
        named = (self.positive + self.negative)[rows].tocoo()
        beyond = named.col >= self.checked_columns[rows][named.row]
        return named.row[beyond], named.col[beyond]


def checked_columns(table: pa.Table | pa.RecordBatch, label_count: int) -> Array:
    """For each document, how many of the first labels it was checked for as a whole."""
    ends = pc.if_else(pc.is_valid(table["not_labels"]), 0, label_count)
    if "checked_columns" in table.schema.names:  # Only a model's own rows have the column.
        ends = pc.coalesce(table["checked_columns"], ends)
    return np.asarray(ends)
