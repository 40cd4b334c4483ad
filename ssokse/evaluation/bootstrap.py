"""Figures as functions of how often each document counts, for the paired bootstrap.

A resample is a row of weights: how many times each document was drawn. Every figure is made of
sums over documents, so many resamples are one matrix product.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from ssokse.evaluation.metrics import correctness, f1_score, ratio
from ssokse.evaluation.outcomes import Outcomes
from ssokse.native.arrays import Array, blocks

Figure = Callable[[Array], Array]  # From weights, (resamples, documents), to (resamples,).

RESAMPLES = 1000  # The usual number for a 95% interval.
_CELLS_AT_ONCE = 4_000_000  # Of a block of resamples by documents, or by labels.
_THRESHOLDS = 1000  # Of a resampled precision-recall curve. Its area barely moves with more.


def resamples(documents: int, labels: int) -> Iterator[Array]:
    """Blocks of weights, the same on every run."""
    random = np.random.default_rng(0)
    for part in blocks(RESAMPLES, max(_CELLS_AT_ONCE // max(documents, labels), 1)):
        draws = random.integers(documents, size=(len(range(RESAMPLES)[part]), documents))
        yield np.array([np.bincount(each, minlength=documents) for each in draws], np.float32)


def micro_f1(outcomes: Outcomes) -> Figure:
    counts = [each.sum(1) for each in (outcomes.true_positives, outcomes.judged, outcomes.applies)]
    return lambda weights: f1_score(*(weights @ each for each in counts))


def macro_f1(outcomes: Outcomes) -> Figure:
    present = np.flatnonzero(outcomes.support)
    cases = outcomes.true_positives, outcomes.judged, outcomes.applies
    counts = [each[:, present] for each in cases]

    def figure(weights: Array) -> Array:
        right, given, support = (weights @ each for each in counts)
        drawn = support > 0
        return ratio(f1_score(right, given, support).sum(1), drawn.sum(1))

    return figure


def accuracy(outcomes: Outcomes) -> Figure:
    correct, decided = correctness(outcomes)
    return lambda weights: ratio(weights @ correct, weights @ decided)


def micro_average_precision(outcomes: Outcomes, rows: Array) -> Figure:
    """Over `rows`, which are among the ranked ones."""
    ranked = outcomes.ranked(rows)
    scores, (missed, passed_over) = ranked.scores, ranked.by_document
    # Average precision looks at the curve only where a positive stands.
    of_positives = np.pad(scores[ranked.applies], (0, missed.sum()))
    thresholds = np.unique(of_positives)
    if len(thresholds) > _THRESHOLDS:
        shares = np.linspace(0, 1, _THRESHOLDS)
        thresholds = np.unique(np.quantile(of_positives, shares, method="lower"))

    def histogram(listed: Array, unlisted: Array) -> csr_array:
        """For each document, its pairs between each threshold and the next, highest first."""
        row, place = np.nonzero(listed & (scores >= thresholds[0]))
        step = len(thresholds) - np.searchsorted(thresholds, scores[row, place], "right")
        counts = np.ones(len(row), np.float32)
        if thresholds[0] == 0:  # Which is the score of every unlisted pair.
            row = np.append(row, np.arange(len(rows)))
            step = np.pad(step, (0, len(rows)), constant_values=len(thresholds) - 1)
            counts = np.append(counts, unlisted.astype(np.float32))
        return csr_array((counts, (row, step)), shape=(len(rows), len(thresholds)))

    positives = histogram(ranked.applies, missed)
    pairs = histogram(ranked.checked, missed + passed_over)

    def figure(weights: Array) -> Array:
        found, passed = weights[:, rows] @ positives, weights[:, rows] @ pairs
        precision = ratio(found.cumsum(1, np.float64), passed.cumsum(1, np.float64))
        return ratio((found * precision).sum(1), found.sum(1))

    return figure
