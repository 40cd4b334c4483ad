"""Fit probabilities and thresholds to scores of documents that the weights have not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp

from ssokse.model.decisions import CUTS, Decisions, LabelMode, among_best
from ssokse.model.history import Quality
from ssokse.native.arrays import Array
from ssokse.options import Rule
from ssokse.training.held_out import LARGEST_LOGIT, HeldOut
from ssokse.training.positives import decide_by_share, estimated_quality

TRUST = 100  # Examples at which a label's own best threshold counts as much as the shared one.
OWN_THRESHOLD_FROM = 10  # Examples. With fewer, a label's own best threshold is noise.
FURTHEST = 2  # From the shared threshold that a label's own may lie, in logits.
BINS_A_LOGIT = 50  # A bin then moves a probability by half a point at most.
Loss = Callable[[Array], tuple[float, Array]]  # A slope and an intercept to a value and a gradient.


class Platt(NamedTuple):
    slope: float
    intercept: float
    loss: float  # The log loss that they leave.


class Histogram(NamedTuple):
    """Narrow bins of logits, which stand in for millions of cells."""

    centres: Array
    positives: Array
    totals: Array

    @classmethod
    def of(cls, logits: Array, applies: Array) -> "Histogram":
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
    """Platt scaling, or temperature scaling for a softmax.

    A prior at no change keeps a few examples from flattening or reversing the scores.
    """
    from scipy.optimize import minimize

    log_loss = _softmax_loss(held_out) if held_out.mode.single else _sigmoid_loss(held_out)
    prior, stiffness = np.array([1.0, 0.0]), np.array([10.0, 1.0])

    def penalised(line: Array) -> tuple[float, Array]:
        value, gradient = log_loss(line)
        pull = stiffness * (line - prior)
        return value + pull @ (line - prior) / 2, gradient + pull

    best = minimize(penalised, prior, jac=True, bounds=[(0.5, 4), (None, None)], tol=1e-12)
    return Platt(float(best.x[0]), float(best.x[1]), float(best.fun))


def _sigmoid_loss(held_out: HeldOut) -> Loss:
    checked = held_out.checked
    centres, positives, totals = Histogram.of(held_out.logits[checked], held_out.applies[checked])
    design = np.column_stack([centres, np.ones_like(centres)])

    def loss(line: Array) -> tuple[float, Array]:
        z = design @ line
        return totals @ np.logaddexp(0, z) - positives @ z, design.T @ (
            totals * expit(z) - positives
        )

    return loss


def _softmax_loss(held_out: HeldOut) -> Loss:
    # A document whose class the model lacks says nothing about how sure the model should be.
    mode = held_out.mode.within(held_out.shortlist)
    has_class = (held_out.applies & held_out.checked).any(1)
    has_none = ~held_out.applies.any(1) & (mode is LabelMode.AT_MOST_ONE)
    held_out = held_out.rows(np.asarray(has_class | has_none))
    logits, applies, checked = held_out.logits.astype(float), held_out.applies, held_out.checked

    def loss(line: Array) -> tuple[float, Array]:
        z = np.where(checked, line[0] * logits + line[1], -np.inf)
        totals = np.logaddexp(logsumexp(z, axis=1), mode.logit_of_none)
        errors = np.exp(z - totals[:, None]) - applies
        return totals.sum() - z[applies].sum(), np.array([np.vdot(errors, logits), errors.sum()])

    return loss


def log_odds(probabilities: Array, mode: LabelMode) -> Array:
    """Of each label. One that a rival excludes gets the lowest."""
    odds = np.clip(logit(probabilities), -LARGEST_LOGIT, LARGEST_LOGIT)
    if not mode.single:
        return np.asarray(odds)
    return np.where(among_best(np.ones(odds.shape, bool), odds, 1), odds, -LARGEST_LOGIT)


def precision_bounds(right: Array, given: Array) -> Array:
    """One standard error below what was seen, so that a promised precision tends to be kept."""
    seen = right / (given + 1)
    return np.asarray(seen - np.sqrt(seen * (1 - seen) / (given + 1)))


def _calibrated(held_out: HeldOut, slope: float, intercept: float) -> Array:
    logits = slope * held_out.logits + intercept
    if not held_out.mode.single:
        return logits
    mode = held_out.mode.within(held_out.shortlist)
    return log_odds(mode.probabilities(logits), mode)


def fit_decisions(held_out: HeldOut) -> Decisions:
    held_out = held_out.typical()
    if held_out.has_background:
        return decide_by_share(held_out)
    slope, intercept, _ = platt(held_out)
    logits = _calibrated(held_out, slope, intercept)
    applies, checked = held_out.applies, held_out.checked
    given, right, expected = Histogram.of(logits[checked], applies[checked]).above_cuts()

    # Half of each outcome is its own probability, which steadies the peak of a small sample.
    positives = (applies[checked].sum() + expit(logits[checked]).sum()) / 2
    positives += held_out.unlisted.sum()
    f1 = (right + expected) / (given + positives + 1e-9)
    shared = _peak(f1, tolerance=0.003)
    calibrated = replace(held_out, logits=logits)
    thresholds = _own_thresholds(calibrated, shared, f1.max())
    floor = _floor(calibrated, thresholds, shared, f1.max())

    return Decisions(
        mode=held_out.mode,
        slope=slope,
        intercept=intercept,
        shared=float(expit(shared)),
        thresholds=expit(thresholds).astype(np.float32),
        floor=float(expit(floor)),
        precisions=precision_bounds(right / held_out.copies, given / held_out.copies),
    )


def quality(held_out: HeldOut, decisions: Decisions) -> Quality | None:
    """None if no held-out document has a label."""
    held_out = held_out.typical()
    if held_out.has_background:
        return estimated_quality(held_out)
    applies, checked = held_out.applies, held_out.checked
    if not (applies & checked).any():
        return None
    probabilities = decisions.probabilities(held_out.logits, held_out.shortlist)
    given = decisions.choose(probabilities, Rule(), held_out.shortlist) & checked
    positives = applies.sum() + held_out.unlisted.sum()
    listed_share = applies.sum() / positives  # The rest are found at a precision of about zero.
    return Quality(
        documents=len(applies),
        average_precision=_average_precision(held_out, probabilities) * float(listed_share),
        f1=float(2 * (given & applies).sum() / (given.sum() + positives)),
        chance=_chance(held_out),
    )


def _average_precision(held_out: HeldOut, scores: Array) -> float:
    odds = log_odds(scores[held_out.checked], LabelMode.MULTIPLE)
    return Histogram.of(odds, held_out.applies[held_out.checked]).average_precision()


def _chance(held_out: HeldOut) -> float:
    """The average precision of scoring each label by its base rate."""
    applies, checked = held_out.applies, held_out.checked
    if held_out.missed is None:
        rates = (applies.sum(0) + 0.5) / (checked.sum(0) + 1)
        return _average_precision(held_out, np.broadcast_to(rates, applies.shape))
    examples = held_out.shortlist.totals(applies) + held_out.missed.sum(0)
    sizes, labels = np.unique(examples, return_counts=True)
    return Histogram(sizes, sizes * labels, len(applies) * labels).average_precision()


def _own_thresholds(calibrated: HeldOut, shared: float, best_f1: float) -> Array:
    examples = calibrated.shortlist.totals(calibrated.applies)
    own, common = np.full(len(examples), shared), np.flatnonzero(examples >= OWN_THRESHOLD_FROM)
    for label, cells in zip(common, calibrated.shortlist.cells_of(common), strict=True):
        checked = calibrated.checked[cells]
        logits, applies = calibrated.logits[cells][checked], calibrated.applies[cells][checked]
        own[label] = _own_threshold(logits, applies, shared, best_f1)
    return own


def _floor(calibrated: HeldOut, thresholds: Array, shared: float, best_f1: float) -> float:
    """The threshold for the best label of a document that passes no other."""
    if calibrated.mode is LabelMode.EXACTLY_ONE:
        return -np.inf
    bare = np.flatnonzero((calibrated.logits < calibrated.shortlist.take(thresholds)).all(1))
    best = bare, calibrated.logits[bare].argmax(1)
    known = calibrated.checked[best]
    logits, applies = calibrated.logits[best][known], calibrated.applies[best][known]
    return _own_threshold(logits, applies, shared, best_f1, trust=OWN_THRESHOLD_FROM)


def _own_threshold(
    logits: Array, applies: Array, shared: float, best_f1: float, trust: int = TRUST
) -> float:
    """The best cut for some cells, shrunk toward the shared one as far as examples are few."""
    examples = applies.sum()
    given, right, _ = Histogram.of(logits, applies).above_cuts()
    # Giving a label raises micro F1 wherever it is right more often than half that F1.
    # Cuts count as tied within half a document, plus one for each 200 examples.
    own = _peak(right - best_f1 / 2 * given, tolerance=0.5 + examples / 200)
    return float(
        shared + np.clip(own - shared, -FURTHEST, FURTHEST) * examples / (examples + trust)
    )


def _peak(values: Array, tolerance: float) -> float:
    """The middle of the cuts that do about as well as the best: a soft argmax."""
    return float(np.average(CUTS, weights=np.exp((values - values.max()) / tolerance)))
