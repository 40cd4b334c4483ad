"""From logits to probabilities and labels, by rules fitted to held-out scores."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import expit

from ssokse.errors import UsageError
from ssokse.model.shortlist import ALL_LABELS, Candidates, Shortlist
from ssokse.native.arrays import Array
from ssokse.options import Rule

CUTS = np.linspace(-7, 7, 141)  # Candidate thresholds, as calibrated logits.


class LabelMode(StrEnum):
    """How many labels a document can have."""

    MULTIPLE = "multiple"
    EXACTLY_ONE = "exactly-one"
    AT_MOST_ONE = "at-most-one"

    @property
    def single(self) -> bool:
        return self is not LabelMode.MULTIPLE

    @property
    def logit_of_none(self) -> float:
        """Where labels exclude each other, "none of them" is one more class of the softmax."""
        return 0.0 if self is LabelMode.AT_MOST_ONE else -np.inf

    def within(self, shortlist: Shortlist) -> "LabelMode":
        """A document's one label may be none of its candidates."""
        if self is LabelMode.EXACTLY_ONE and isinstance(shortlist, Candidates):
            return LabelMode.AT_MOST_ONE
        return self

    def probabilities(self, logits: Array) -> Array:
        """The softmax or the sigmoid, in place, which is several times faster than SciPy's."""
        if self.single:
            top = logits.max(1, keepdims=True, initial=self.logit_of_none)
            logits -= top
            np.exp(logits, out=logits)
            logits /= logits.sum(1, keepdims=True) + np.exp(self.logit_of_none - top)
            return logits
        np.exp(np.minimum(-logits, 80, out=logits), out=logits)  # Past 80, float32 overflows.
        logits += 1
        return np.reciprocal(logits, out=logits)


@dataclass(frozen=True)
class Decisions:
    mode: LabelMode
    slope: float  # Of Platt's curve.
    intercept: float
    shared: float  # The threshold of a label with no evidence of its own.
    thresholds: Array  # (labels,)
    floor: float  # If no label passes its threshold, the best one needs only this.
    precisions: Array  # At each of CUTS, over all labels.

    def probabilities(self, logits: Array, shortlist: Shortlist = ALL_LABELS) -> Array:
        calibrated = np.float32(self.slope) * logits + np.float32(self.intercept)
        return self.mode.within(shortlist).probabilities(calibrated)

    def threshold_for(self, rule: Rule) -> float | None:
        """The one threshold that a rule sets for all labels, if it sets one."""
        if rule.min_precision is None:
            return 0.0 if rule.threshold is None and rule.top_k else rule.threshold
        if (enough := self.precisions >= rule.min_precision).any():
            return float(expit(CUTS[enough.argmax()]))
        raise UsageError(
            f"this model's labelled documents support a precision of {self.precisions.max():.2f} "
            f"at most, not {rule.min_precision}; label more of them or ask for less"
        )

    def choose(self, scores: Array, rule: Rule, shortlist: Shortlist = ALL_LABELS) -> Array:
        """(documents, places): which labels are given."""
        threshold = self.threshold_for(rule)
        least = shortlist.take(self.thresholds) if threshold is None else threshold
        chosen = np.asarray(scores >= least)
        most = rule.top_k or (1 if self.mode.single else scores.shape[1])
        chosen = among_best(chosen, scores, most)
        if threshold is None:
            bare = np.flatnonzero(~chosen.any(1))
            best = scores[bare].argmax(1)
            chosen[bare, best] = scores[bare, best] >= self.floor
        return chosen


def among_best(chosen: Array, scores: Array, count: int) -> Array:
    """Those of the chosen cells that are among their row's `count` best."""
    if count >= scores.shape[1]:
        return chosen
    if count == 1:
        top = scores.argmax(1, keepdims=True)
    else:
        top = np.argpartition(scores, -count, axis=1)[:, -count:]
    kept = np.zeros_like(chosen)
    np.put_along_axis(kept, top, np.take_along_axis(chosen, top, axis=1), axis=1)
    return kept
