"""Whether a score of p is right a share p of the time."""

from typing import NamedTuple

import numpy as np

from ssokse.native.arrays import Array

BINS = 10
# Nearly every pair of document and label scores about zero and is right, which would hide any
# error among the few pairs that a threshold could fall between.
LEAST_CONTENDING = 0.1


class Bin(NamedTuple):
    """One point of a reliability diagram."""

    pairs: int
    mean_score: float
    share_right: float


def contending(scores: Array, given: Array) -> Array:
    """Which scores bear on a decision: those of given labels, and all that are not near zero."""
    return np.asarray(given | (scores >= LEAST_CONTENDING))


def reliability(applies: Array, scores: Array) -> list[Bin]:
    """The bins of equal width that hold any score."""
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    totals = zip(
        np.bincount(bins), np.bincount(bins, scores), np.bincount(bins, applies), strict=True
    )
    return [
        Bin(int(pairs), float(score / pairs), float(right / pairs))
        for pairs, score, right in totals
        if pairs
    ]


def calibration_error(applies: Array, scores: Array) -> float | None:
    """The expected calibration error: the bins' gaps between score and outcome, by their sizes."""
    bins = reliability(applies, scores)
    if not bins:
        return None
    gaps = [abs(each.mean_score - each.share_right) for each in bins]
    return float(np.average(gaps, weights=[each.pairs for each in bins]))
