"""The worst mistakes of an evaluation, kept as the documents go by."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

KEPT = 20  # About a screenful.
EXCERPT = 400  # Characters of a text, enough to recognise it.


class Mistake(NamedTuple):
    error: float  # How far the score was from the truth.
    id: str
    label: str
    score: float
    text: str


class Worst:
    """The mistakes whose scores are furthest from `right_score`."""

    def __init__(self, right_score: float) -> None:
        self.right_score, self.mistakes = right_score, list[Mistake]()

    def add(
        self, wrong: csr_array, scores: csr_array, records: pa.RecordBatch, labels: Sequence[str]
    ) -> None:
        """`wrong` and `scores` are (records, labels)."""
        if not wrong.count_nonzero():
            return
        rows, columns = wrong.sorted_indices().nonzero()
        found = scores[rows, columns]
        errors = abs(found - self.right_score)
        for at in np.argsort(-errors)[:KEPT]:
            key, text = (records[name][rows[at]].as_py() for name in ("id", "text"))
            label, score = labels[columns[at]], float(found[at])
            self.mistakes.append(Mistake(errors[at], key, label, score, text[:EXCERPT]))
        self.mistakes = heapq.nlargest(KEPT, self.mistakes)
