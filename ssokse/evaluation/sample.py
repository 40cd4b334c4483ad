"""Every label's score, for as many documents as memory allows."""

import numpy as np

from ssokse.native.arrays import Array

RANKED_CELLS = 30_000_000  # Scores that are held at once, which AUC and average precision need.


class ScoreSample:
    """Keeps the documents with the smallest hashes, which is bottom-k sampling.

    The sample is uniform however the input is sorted, and is the same on every run. Of two
    samples of the same documents, the smaller lies inside the larger.
    """

    def __init__(self, labels: int) -> None:
        self._size = max(RANKED_CELLS // labels, 1)
        self._parts: list[tuple[Array, Array, Array]] = []
        self._held = self._seen = 0

    def add(self, hashes: Array, scores: Array) -> None:
        """Take the next documents: `hashes` is (documents,), and `scores` (documents, labels)."""
        rows = self._seen + np.arange(len(hashes))
        self._parts.append((hashes, rows, scores))
        self._seen += len(rows)
        self._held += len(rows)
        if self._held > 1.5 * self._size:  # Seldom enough that copying costs little.
            self._trim()

    def result(self) -> tuple[Array, Array]:
        """The numbers of the sampled documents, ascending, and their scores."""
        self._trim()
        _, rows, scores = self._parts[0]
        return rows, scores

    def _trim(self) -> None:
        hashes, rows, scores = map(np.concatenate, zip(*self._parts, strict=True))
        if len(rows) > self._size:
            kept = np.sort(np.argsort(hashes, kind="stable")[: self._size])
            hashes, rows, scores = hashes[kept], rows[kept], scores[kept]
        self._parts, self._held = [(hashes, rows, scores)], len(rows)
