"""Every score, for as many documents as memory allows."""

import numpy as np

from ssokse.model.shortlist import Shortlist, joined
from ssokse.native.arrays import Array

RANKED_CELLS = 30_000_000  # Scores that are held at once, which AUC and average precision need.


class ScoreSample:
    """Keeps the documents with the smallest hashes, which is bottom-k sampling.

    The sample is uniform however the input is sorted, and is the same on every run. Of two
    samples of the same documents, the smaller lies inside the larger.
    """

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = []
        self._shortlists: list[Shortlist] = []
        self._held = self._seen = self._size = 0

    def add(self, hashes: Array, shortlist: Shortlist, scores: Array) -> None:
        """Take the next documents: `hashes` is (documents,), and `scores` (documents, places)."""
        self._size = max(RANKED_CELLS // scores.shape[1], 1)
        rows = self._seen + np.arange(len(hashes))
        self._parts.append((hashes, rows, scores))
        self._shortlists.append(shortlist)
        self._seen += len(rows)
        self._held += len(rows)
        if self._held > 1.5 * self._size:  # Seldom enough that copying costs little.
            self._trim()

    def result(self) -> tuple[Array, Shortlist, Array]:
        """The numbers of the sampled documents, ascending, their shortlists and their scores."""
        self._trim()
        _, rows, scores = self._parts[0]
        return rows, self._shortlists[0], scores

    def _trim(self) -> None:
        hashes, rows, scores = map(np.concatenate, zip(*self._parts, strict=True))
        shortlist = joined(self._shortlists)
        if len(rows) > self._size:
            kept = np.sort(np.argsort(hashes, kind="stable")[: self._size])
            hashes, rows, scores = hashes[kept], rows[kept], scores[kept]
            shortlist = shortlist[kept]
        self._parts, self._shortlists, self._held = [(hashes, rows, scores)], [shortlist], len(rows)
