"""Fit probabilities and thresholds to scores of documents that the weights have not seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ssokse.model.decisions import CUTS, Decisions
from ssokse.model.history import Quality
from ssokse.native.arrays import Array
from ssokse.options import Rule

TRUST = 100  # Examples at which a label's own best threshold counts as much as the shared one.
OWN_THRESHOLD_FROM = 10  # Examples. With fewer, a label's own best threshold is noise.
FURTHEST = 2  # From the shared threshold that a label's own may lie, in logits.
BINS_A_LOGIT, LARGEST_LOGIT = 50, 30  # A bin then moves a probability by half a point at most.


@dataclass(frozen=True)
class HeldOut:
    """All (documents, labels)."""

    logits: Array
    applies: Array
    checked: Array


class Platt(NamedTuple):
    slope: float
    intercept: float
    loss: float  # The log loss that they leave.


class _Histogram(NamedTuple):
    """Narrow bins of logits, which stand in for millions of cells."""

    centres: Array
    positives: Array
    totals: Array

    @classmethod
    def of(cls, logits: Array, applies: Array) -> "_Histogram":
        clipped = np.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT)
        bins = ((clipped + LARGEST_LOGIT) * BINS_A_LOGIT).astype(np.int32)
        totals = np.bincount(bins)
        used = totals > 0
        centres = np.bincount(bins, logits)[used] / totals[used]
        return cls(centres, np.bincount(bins, applies)[used], totals[used])

    def above_cuts(self) -> tuple[Array, Array, Array]:
        """At each cut: labels given, how many were right, and how many were expected to be."""
        passes = expit((self.centres - CUTS[:, None]) * 10)  # A soft step, so curves are smooth.
        expected = self.totals * expit(self.centres)
        return passes @ self.totals, passes @ self.positives, passes @ expected

    def average_precision(self) -> float:
        positives, totals = self.positives[::-1], self.totals[::-1]
        return float(positives @ (positives.cumsum() / totals.cumsum()) / positives.sum())


def platt(held_out: HeldOut) -> Platt:
    """Platt scaling. A prior at no change keeps a few examples from flattening the scores."""
    from scipy.optimize import minimize

    checked = held_out.checked
    centres, positives, totals = _Histogram.of(held_out.logits[checked], held_out.applies[checked])
    design = np.column_stack([centres, np.ones_like(centres)])
    prior, stiffness = np.array([1.0, 0.0]), np.array([10.0, 1.0])

    def loss(line: Array) -> tuple[float, Array]:
        z = design @ line
        pull = stiffness * (line - prior)
        value = totals @ np.logaddexp(0, z) - positives @ z + pull @ (line - prior) / 2
        return value, design.T @ (totals * expit(z) - positives) + pull

    best = minimize(loss, prior, jac=True, bounds=[(0.5, 4), (None, None)], tol=1e-12)
    return Platt(float(best.x[0]), float(best.x[1]), float(best.fun))


def fit_decisions(held_out: HeldOut) -> Decisions:
    slope, intercept, _ = platt(held_out)
    logits, applies, checked = (
        slope * held_out.logits + intercept,
        held_out.applies,
        held_out.checked,
    )
    given, right, expected = _Histogram.of(logits[checked], applies[checked]).above_cuts()

    # Half of each outcome is its own probability, which steadies the peak of a small sample.
    positives = (applies[checked].sum() + expit(logits[checked]).sum()) / 2
    f1 = (right + expected) / (given + positives + 1e-9)
    shared = _peak(f1, tolerance=0.003)
    thresholds = _own_thresholds(HeldOut(logits, applies, checked), shared, f1.max())

    # Leave about as many documents bare as were checked and found to need no label.
    complete = checked.all(1)
    bare = (~applies[complete].any(1)).mean() if complete.any() else 1.0
    floor = np.quantile(logits.max(1), max(bare, 0.01)) if len(logits) else np.inf

    # One standard error below what was seen, so that a promised precision tends to be kept.
    seen = right / (given + 1)
    return Decisions(
        slope=slope,
        intercept=intercept,
        shared=float(expit(shared)),
        thresholds=expit(thresholds).astype(np.float32),
        floor=float(expit(floor)),
        precisions=seen - np.sqrt(seen * (1 - seen) / (given + 1)),
    )


def quality(held_out: HeldOut, decisions: Decisions) -> Quality | None:
    """None if no held-out document has a label."""
    applies, checked = held_out.applies, held_out.checked
    if not applies.any():
        return None
    given = decisions.choose(decisions.probabilities(held_out.logits), Rule()) & checked
    rates = (applies.sum(0) + 0.5) / (checked.sum(0) + 1)
    by_rate = np.broadcast_to(np.log(rates / (1 - rates)), applies.shape)
    return Quality(
        documents=len(applies),
        average_precision=_Histogram.of(
            held_out.logits[checked], applies[checked]
        ).average_precision(),
        f1=float(2 * (given & applies).sum() / (given.sum() + applies.sum())),
        chance=_Histogram.of(by_rate[checked], applies[checked]).average_precision(),
    )


def _own_thresholds(calibrated: HeldOut, shared: float, best_f1: float) -> Array:
    """Each label's best cut, shrunk toward the shared one as far as its examples are few."""
    examples = calibrated.applies.sum(0)
    own = np.full(len(examples), shared)
    for label in np.flatnonzero(examples >= OWN_THRESHOLD_FROM):
        rows = calibrated.checked[:, label]
        found = _Histogram.of(calibrated.logits[rows, label], calibrated.applies[rows, label])
        given, right, _ = found.above_cuts()
        # Giving a label raises micro F1 wherever it is right more often than half that F1.
        # Cuts count as tied within half a document, plus one for each 200 of the label's.
        own[label] = _peak(right - best_f1 / 2 * given, tolerance=0.5 + examples[label] / 200)
    trust = examples / (examples + TRUST)
    return np.asarray(shared + np.clip(own - shared, -FURTHEST, FURTHEST) * trust)


def _peak(values: Array, tolerance: float) -> float:
    """The middle of the cuts that do about as well as the best: a soft argmax."""
    return float(np.average(CUTS, weights=np.exp((values - values.max()) / tolerance)))
