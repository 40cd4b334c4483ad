"""The pairs of a document and a label that AUC and average precision rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ssokse.corpus.targets import Targets
from ssokse.model.shortlist import Shortlist
from ssokse.native.arrays import Array


class Ranking(NamedTuple):
    auc: float | None  # None unless there are both positives and negatives.
    average_precision: float | None  # None without positives.


class Unlisted(NamedTuple):
    """How many checked pairs are off the shortlist. They all score zero, so a count will do."""

    positives: Array
    negatives: Array


@dataclass(frozen=True)
class Ranked:
    shortlist: Shortlist
    scores: Array  # (documents, places), as are the next two.
    applies: Array
    checked: Array
    by_document: Unlisted
    by_label: Unlisted

    @classmethod
    def of(cls, shortlist: Shortlist, scores: Array, targets: Targets, rows: Array) -> "Ranked":
        """A label that `targets` has and the model lacks is off every list."""
        applies, checked = shortlist.truth(targets, rows, scores.shape[1])
        missed = shortlist.missed(targets.positive[rows], applies)
        of_documents = targets.labels_checked(rows) - checked.sum(1)
        of_labels, listed = targets.times_checked(rows), shortlist.totals(checked)
        of_labels = of_labels - np.pad(listed, (0, len(of_labels) - len(listed)))

        def unlisted(pairs: Array, positives: Array) -> Unlisted:
            return Unlisted(positives.astype(np.int64), (pairs - positives).astype(np.int64))

        by_document = unlisted(of_documents, missed.sum(1))
        return cls(
            shortlist, scores, applies, checked, by_document, unlisted(of_labels, missed.sum(0))
        )

    def overall(self) -> Ranking:
        unlisted = (int(each.sum()) for each in self.by_label)
        return ranking(self.applies[self.checked], self.scores[self.checked], *unlisted)

    def of_labels(self, known: int) -> Iterator[Ranking]:
        """Each label's ranking of the documents. The first `known` labels are the model's."""
        positives, negatives = self.by_label
        for label, cells in enumerate(self.shortlist.cells_of(range(known))):
            checked = self.checked[cells]
            applies, scores = self.applies[cells][checked], self.scores[cells][checked]
            yield ranking(applies, scores, positives[label], negatives[label])
        for label in range(known, len(positives)):
            yield ranking(np.zeros(0, bool), np.zeros(0), positives[label], negatives[label])

    def weighted_pairs(self) -> tuple[Array, Array, Array]:
        """Whether each applies, its score and its weight. Two stand for all that are unlisted."""
        applies, scores = self.applies[self.checked], self.scores[self.checked]
        weights = np.append(np.ones(len(scores)), [each.sum() for each in self.by_label])
        return np.append(applies, [True, False]), np.pad(scores, (0, 2)), weights


def ranking(
    applies: Array, scores: Array, unlisted_positives: int = 0, unlisted_negatives: int = 0
) -> Ranking:
    """As scikit-learn defines them, which would take a minute over 25,000 labels."""
    positives = np.concatenate([np.zeros(unlisted_positives, scores.dtype), scores[applies]])
    if not len(positives):
        return Ranking(None, None)
    positives, negatives = np.sort(positives), np.sort(scores[~applies])
    negative_count = len(negatives) + unlisted_negatives
    below = np.searchsorted(negatives, positives, "left") + unlisted_negatives * (positives > 0)
    not_above = np.searchsorted(negatives, positives, "right") + unlisted_negatives
    auc = float(np.mean(below + not_above) / 2 / negative_count) if negative_count else None
    right = len(positives) - np.searchsorted(positives, positives, "left")
    return Ranking(auc, float(np.mean(right / (right + negative_count - below))))
