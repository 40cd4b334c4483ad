"""The threshold that a given share of documents pass, from a histogram of their scores."""

from functools import cache

import numpy as np

from ssokse.native.arrays import Array

TOLERANCE = 0.1  # How far, as a part of itself, a share may be missed.
UNSCORED = -1.0  # The score of a document that no threshold lets through.


def is_near(found: float, wanted: float) -> bool:
    return abs(found - wanted) <= TOLERANCE * wanted


@cache
def _thresholds() -> Array:
    """Those to choose from: four significant digits of p or, near one, of 1 - p."""
    digits = np.arange(1000, 10_000)
    scales = 10.0 ** np.arange(4, 20)[:, None]  # Annotations show no score under 1e-16,
    near_one = scales[:8]  # and float32 has none within 1e-8 of one.
    low, high = digits / scales, (near_one - digits) / near_one
    return np.unique(np.concatenate([[UNSCORED, 0, 1], low.ravel(), high.ravel()]))


class ScoreCounts:
    """For each possible threshold, the scores that reach it but not the next."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(_thresholds()), np.int64)

    def add(self, scores: Array) -> None:
        np.add.at(self.counts, np.searchsorted(_thresholds(), scores, side="right") - 1, 1)

    def share_from(self, threshold: float) -> float:
        passing, total = int(self.counts[_thresholds() >= threshold].sum()), int(self.counts.sum())
        return passing / max(total, 1)

    def threshold_for(self, share: float) -> float:
        """Documents of one score stay together, so the nearest share may be some way off."""
        occupied = np.flatnonzero(self.counts[1:])[::-1] + 1  # Best first, without the unscored.
        if not len(occupied):
            return 1.0
        passing = np.cumsum(self.counts[occupied])
        nearest = np.abs(passing - share * self.counts.sum()).argmin()
        return float(_thresholds()[occupied[nearest]])

    def to_json(self) -> list[list[int]]:
        occupied = np.flatnonzero(self.counts)
        return [occupied.tolist(), self.counts[occupied].tolist()]

    @classmethod
    def from_json(cls, saved: list[list[int]]) -> "ScoreCounts":
        found = cls()
        found.counts[saved[0]] = saved[1]
        return found
