"""What a model said about labelled documents, beside what is true of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ssokse.corpus.targets import Targets
from ssokse.evaluation.ranked import Ranked
from ssokse.model.shortlist import Shortlist
from ssokse.native.arrays import Array

NO_LABEL = -1


@dataclass(frozen=True)
class Outcomes:
    """The sparse matrices are (documents, labels), with a one for each case."""

    labels: list[str]  # The model's, and then those that only the documents have.
    known: int  # How many are the model's.
    single_label: bool
    targets: Targets
    given: csr_array
    best_given: Array  # (documents,): the column of the best label given, or NO_LABEL.
    hits_at: dict[int, int]  # For each k, how many of the documents' k best labels apply.
    ranked_rows: Array  # The documents whose every score was kept,
    ranked_shortlist: Shortlist  # the labels that were scored,
    ranked_scores: Array  # and those scores: (ranked documents, places).
    contender_applies: Array  # Flat, over the checked pairs that bear on a decision,
    contender_scores: Array  # and their scores.

    @property
    def documents(self) -> int:
        return int(self.given.shape[0])

    @property
    def applies(self) -> csr_array:
        return self.targets.positive

    @cached_property
    def true_positives(self) -> csr_array:
        return self.given * self.applies

    @cached_property
    def judged(self) -> csr_array:
        """The labels given, less those that nobody checked."""
        fully_checked = ~self.targets.partial
        in_partial_rows = self.given * (self.applies + self.targets.negative)
        return csr_array(self.given * fully_checked[:, None]).maximum(in_partial_rows)

    @cached_property
    def support(self) -> Array:
        """For each label, the documents that it applies to."""
        return np.asarray(self.applies.sum(0), np.int64)

    @cached_property
    def negatives(self) -> Array:
        """For each label, the documents that it is known not to apply to."""
        fully_checked = np.flatnonzero(~self.targets.partial)
        unlisted = len(fully_checked) - self.applies[fully_checked].sum(0)
        return np.asarray(unlisted + self.targets.negative.sum(0), np.int64)

    def ranked(self, rows: Array | None = None) -> Ranked:
        """`rows` picks some of `ranked_rows`."""
        kept = slice(None) if rows is None else np.searchsorted(self.ranked_rows, rows)
        shortlist, scores = self.ranked_shortlist[kept], self.ranked_scores[kept]
        return Ranked.of(shortlist, scores, self.targets, self.ranked_rows[kept])

    def given_to(self, document: int) -> set[str]:
        return self._labels_in(self.given, document)

    def true_of(self, document: int) -> set[str]:
        return self._labels_in(self.applies, document)

    def _labels_in(self, cases: csr_array, row: int) -> set[str]:
        columns = cases.indices[cases.indptr[row] : cases.indptr[row + 1]]
        return {self.labels[column] for column in columns}
