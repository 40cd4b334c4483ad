"""From logits to probabilities and labels, by rules fitted to held-out scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ssokse.errors import UsageError
from ssokse.native.arrays import Array
from ssokse.options import Rule

CUTS = np.linspace(-7, 7, 141)  # Candidate thresholds, as calibrated logits.


@dataclass(frozen=True)
class Decisions:
    slope: float  # Of Platt's curve.
    intercept: float
    shared: float  # The threshold of a label with no evidence of its own.
    thresholds: Array  # (labels,)
    floor: float  # If no label passes its threshold, the best one needs only this.
    precisions: Array  # At each of CUTS, over all labels.

    def probabilities(self, logits: Array) -> Array:
        odds_against = np.float32(-self.slope) * logits - np.float32(self.intercept)
        # Faster than SciPy's expit. Past 80, float32 would overflow.
        np.exp(np.minimum(odds_against, 80, out=odds_against), out=odds_against)
        odds_against += 1
        return np.asarray(1 / odds_against)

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

    def choose(self, scores: Array, rule: Rule) -> Array:
        """(documents, labels): which labels are given."""
        threshold = self.threshold_for(rule)
        chosen = np.asarray(scores >= (self.thresholds if threshold is None else threshold))
        if threshold is None:
            bare = np.flatnonzero(~chosen.any(1))
            best = scores[bare].argmax(1)
            chosen[bare, best] = scores[bare, best] >= self.floor
        if rule.top_k and rule.top_k < scores.shape[1]:
            top = np.argpartition(scores, -rule.top_k, axis=1)[:, -rule.top_k :]
            passed, chosen = np.take_along_axis(chosen, top, axis=1), np.zeros_like(chosen)
            np.put_along_axis(chosen, top, passed, axis=1)
        return chosen
