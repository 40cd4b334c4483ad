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
    negative: csr_array  # Only of partly checked documents; elsewhere it is all the rest.
    partial: Array  # (documents,)

    @classmethod
    def of(cls, table: pa.Table | pa.RecordBatch, labels: Sequence[str]) -> "Targets":
        positive, negative = (
            label_matrix(table[name], labels) for name in ("labels", "not_labels")
        )
        return cls(positive, negative, np.asarray(pc.is_valid(table["not_labels"])))

    def dense(
        self, rows: Array | slice, labels: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """Whether each label applies, and whether it was checked, as ones and zeros."""
        applies = self.positive[rows][:, labels].toarray()
        checked = np.ones_like(applies)
        if (partial := self.partial[rows]).any():
            checked[partial] = (applies + self.negative[rows][:, labels].toarray())[partial]
        return applies, checked

    def base_rates(self, rows: Array) -> Array:
        """Each label's share of `rows`, smoothed by one document at the rate of all labels."""
        positives = self.positive[rows].sum(0)
        partial = rows[self.partial[rows]]
        checked = len(rows) - len(partial) + (self.positive + self.negative)[partial].sum(0)
        overall = (positives.sum() + 0.5) / (checked.sum() + 1)
        return np.asarray((positives + overall) / (checked + 1), np.float32)
