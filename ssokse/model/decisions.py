"""From logits to probabilities and labels, by rules fitted to out-of-fold scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ssokse.errors import UsageError
from ssokse.native.arrays import Array
from ssokse.options import Rule

CUTS = np.linspace(-7, 7, 141)  # Candidate thresholds, as calibrated logits.
TRUST = 100  # Examples at which a label's own best threshold counts as much as the shared one.


@dataclass(frozen=True)
class Decisions:
    slope: float
    intercept: float
    shared: float  # The threshold of a label with no evidence of its own.
    thresholds: Array  # (labels,)
    floor: float  # If no label passes its threshold, the best one needs only this.
    precisions: Array  # At each of CUTS, over all labels.

    def probabilities(self, logits: Array) -> Array:
        odds_against = np.float32(-self.slope) * logits - np.float32(self.intercept)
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


def calibrate(logits: Array, applies: Array) -> tuple[float, float, float]:
    """Platt's slope and intercept for flat arrays, and the log loss that they leave.

    A prior at no change keeps a handful of examples from flattening or reversing the scores.
    """
    centres, positives, totals = _histogram(logits, applies)
    design = np.column_stack([centres, np.ones_like(centres)])
    prior, stiffness = np.array([1.0, 0.0]), np.array([10.0, 1.0])

    def loss(line: Array) -> tuple[float, Array]:
        z = design @ line
        pull = stiffness * (line - prior)
        value = totals @ np.logaddexp(0, z) - positives @ z + pull @ (line - prior) / 2
        return value, design.T @ (totals * expit(z) - positives) + pull

    from scipy.optimize import minimize  # Slow to import, and annotating never needs it.

    best = minimize(loss, prior, jac=True, bounds=[(0.5, 4), (None, None)], tol=1e-12)
    return float(best.x[0]), float(best.x[1]), float(best.fun)


def fit_decisions(logits: Array, applies: Array, checked: Array) -> Decisions:
    """Calibration and thresholds from out-of-fold logits, all (documents, labels)."""
    slope, intercept, _ = calibrate(logits[checked], applies[checked])
    logits = slope * logits + intercept
    given, right, hoped = _above_cuts(logits[checked], applies[checked])
    # Half of each outcome is its own probability, which steadies the peak of a small sample.
    soft = (right + hoped) / 2
    f1 = 2 * soft / (given + (applies[checked].sum() + expit(logits[checked]).sum()) / 2 + 1e-9)
    shared = _peak(f1, 0.003)
    own = np.full(logits.shape[1], shared)
    examples = applies.sum(0)
    for label in np.flatnonzero(examples >= 10):
        rows = checked[:, label]
        label_given, label_right, _ = _above_cuts(logits[rows, label], applies[rows, label])
        # Giving a label raises micro F1 wherever it is right more often than half that F1.
        own[label] = _peak(label_right - f1.max() / 2 * label_given, 0.5 + examples[label] / 200)
    thresholds = shared + (np.clip(own, shared - 2, shared + 2) - shared) * (
        examples / (examples + TRUST)
    )
    # Leave about as many documents bare as were checked and found to need no label.
    complete = checked.all(1)
    bare = (~applies[complete].any(1)).mean() if complete.any() else 1.0
    floor = np.quantile(logits.max(1), max(bare, 0.01)) if len(logits) else np.inf
    # One standard error below what was seen, so that a promised precision tends to be kept.
    seen = right / (given + 1)
    precisions = seen - np.sqrt(seen * (1 - seen) / (given + 1))
    return Decisions(
        slope,
        intercept,
        float(expit(shared)),
        expit(thresholds).astype(np.float32),
        float(expit(floor)),
        precisions,
    )


def _histogram(logits: Array, applies: Array) -> tuple[Array, Array, Array]:
    """Mean logit, positives and size of narrow bins, which stand in for millions of cells."""
    bins = ((np.clip(logits, -30, 30) + 30) * 50).astype(np.int32)
    totals = np.bincount(bins)
    used = totals > 0
    centres = np.bincount(bins, logits)[used] / totals[used]
    return centres, np.bincount(bins, applies)[used], totals[used]


def _above_cuts(logits: Array, applies: Array) -> tuple[Array, Array, Array]:
    """At each cut: labels given, how many were right, and how many were expected to be."""
    centres, positives, totals = _histogram(logits, applies)
    passes = expit((centres - CUTS[:, None]) * 10)  # A soft step, so curves are smooth.
    return passes @ totals, passes @ positives, passes @ (totals * expit(centres))


def _peak(values: Array, tolerance: float) -> float:
    """The middle of the cuts that do about as well as the best."""
    return float(np.average(CUTS, weights=np.exp((values - values.max()) / tolerance)))
