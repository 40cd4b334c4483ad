"""Scores of labelled documents from weights that have not seen them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import Source
from ssokse.model.decisions import LabelMode
from ssokse.model.shortlist import ALL_LABELS, Candidates, Shortlist
from ssokse.native.arrays import Array

HELD_OUT_CELLS = 25_000_000  # Documents x places that are scored, at most: 100 MB.
LARGEST_LOGIT = 30  # Past it, a probability is as good as 0 or 1.
LEAST_DOCUMENTS, LEAST_POSITIVES = 30, 10  # With fewer, a threshold is mostly noise.
DIFFERENT = 3  # Standard errors. Two samples of one kind lie so far apart once in 370 times.


@dataclass(frozen=True)
class HeldOut:
    mode: LabelMode
    logits: Array  # (documents, places), as are the next two.
    applies: Array
    checked: Array
    sources: Array  # (documents,): each one's `Source`.
    copies: float = 1.0  # Documents for each distinct one. Copies are no further evidence.
    shortlist: Shortlist = ALL_LABELS
    missed: csr_array | None = None  # (documents, labels): true ones that are not candidates.

    @classmethod
    def of(
        cls,
        mode: LabelMode,
        shortlist: Shortlist,
        logits: Array,
        targets: Targets,
        rows: Array,
        sources: Array,
        copies: float = 1.0,
    ) -> "HeldOut":
        """`rows` are the documents' rows in `targets`. Labels that the model lacks are left out."""
        applies, checked = shortlist.truth(targets, rows, logits.shape[1])
        missed = None
        if isinstance(shortlist, Candidates):
            missed = shortlist.missed(targets.positive[rows][:, : shortlist.label_count], applies)
        return cls(mode, logits, applies, checked, sources, copies, shortlist, missed)

    @property
    def unlisted(self) -> Array:
        """(documents,): how many of each one's true labels are off its shortlist."""
        return np.zeros(len(self.logits)) if self.missed is None else self.missed.sum(1)

    def rows(self, kept: Array) -> "HeldOut":
        return replace(
            self,
            logits=self.logits[kept],
            applies=self.applies[kept],
            checked=self.checked[kept],
            sources=self.sources[kept],
            shortlist=self.shortlist[kept],
            missed=None if self.missed is None else self.missed[kept],
        )

    def without(self, cells: Array) -> "HeldOut":
        """As if these labels could not be given. One that applies is missed, but fits no curve."""
        logits = np.where(cells, np.float32(-LARGEST_LOGIT), self.logits)
        return replace(self, logits=logits, checked=self.checked & ~(cells & self.applies))

    @property
    def has_background(self) -> bool:
        return bool(np.any(self.sources == Source.BACKGROUND))

    def typical(self) -> "HeldOut":
        """The documents that best stand for the corpus, to set thresholds and to measure by.

        Picks never do, unless there is little else. Labels that came with the corpus do, unless
        the random part of the review sheets shows that they are of another kind.
        """
        given, random = (self.rows(self.sources == each) for each in (Source.CORPUS, Source.RANDOM))
        enough = len(random.logits) >= LEAST_DOCUMENTS and random.applies.sum() >= LEAST_POSITIVES
        if enough and (self.has_background or _differ(given, random)):
            return random
        unpicked = self.sources != Source.PICKED
        if unpicked.all() or unpicked.sum() < LEAST_DOCUMENTS:
            return self
        return self.rows(unpicked)


def _differ(one: HeldOut, other: HeldOut) -> bool:
    """Welch's test, of how many labels the documents have and how often the best one applies."""
    if len(one.logits) < 2:
        return False

    def traits(each: HeldOut) -> Array:
        best_applies = np.take_along_axis(each.applies, each.logits.argmax(1, keepdims=True), 1)
        return np.column_stack([each.applies.sum(1) + each.unlisted, best_applies])

    first, second = traits(one), traits(other)
    error = np.sqrt(first.var(0) / len(first) + second.var(0) / len(second))
    return bool(np.any(abs(first.mean(0) - second.mean(0)) > DIFFERENT * error))
