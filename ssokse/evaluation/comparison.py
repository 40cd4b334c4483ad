"""Compare a candidate with a baseline, on the same documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.evaluation import bootstrap
from ssokse.evaluation.metrics import Evaluation
from ssokse.evaluation.outcomes import Outcomes
from ssokse.native.arrays import Array

CONFIDENCE = 0.95
MOVERS = 10  # Labels listed as having gained, and as having lost.
_ROUNDING = 1e-6  # A smaller difference is that of floating point.


class Difference(NamedTuple):
    """The candidate's figure less the baseline's, with its interval from `low` to `high`."""

    candidate: float
    baseline: float
    difference: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.high < -_ROUNDING:
            return "worse"
        return "better" if self.low > _ROUNDING else "within chance"


class LabelChange(NamedTuple):
    """In F1."""

    label: str
    support: int
    candidate: float
    baseline: float
    difference: float


class DocumentChange(NamedTuple):
    id: str
    labels: list[str]  # The true ones.
    added: list[str]
    removed: list[str]
    more_mistakes: int  # Negative if the candidate makes fewer.
    text: str


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, Difference]  # By the figures' names in an evaluation's summary.
    gained: list[LabelChange]
    lost: list[LabelChange]
    changes: list[DocumentChange]  # Every document whose labels changed, the most harmed first.


class _Figures(NamedTuple):
    """One model's figure: its exact value, and the function that resamples it."""

    value: float
    resampled: bootstrap.Figure


def compare(candidate: Evaluation, baseline: Evaluation, documents: pa.Table) -> Comparison:
    """`documents` has the id and text of those that both were evaluated on, in that order."""
    moves = sorted(_label_changes(candidate, baseline), key=lambda each: each.difference)
    changes = _document_changes(candidate.outcomes, baseline.outcomes, documents)
    return Comparison(
        _differences(candidate, baseline),
        gained=[each for each in reversed(moves) if each.difference > 0][:MOVERS],
        lost=[each for each in moves if each.difference < 0][:MOVERS],
        changes=sorted(changes, key=lambda each: -each.more_mistakes),
    )


def _differences(candidate: Evaluation, baseline: Evaluation) -> dict[str, Difference]:
    """A paired bootstrap: both models are measured on each resample of the documents."""
    rows = np.intersect1d(candidate.outcomes.ranked_rows, baseline.outcomes.ranked_rows)
    ours, theirs = _figures(candidate, rows), _figures(baseline, rows)
    names = [name for name in ours if name in theirs]

    def gaps(weights: Array) -> Array:
        return np.array([ours[n].resampled(weights) - theirs[n].resampled(weights) for n in names])

    count = candidate.outcomes.documents
    resamples = bootstrap.resamples(count, len(candidate.labels))
    # Deviations from the whole test set's own gap, in which any coarseness of a figure cancels.
    deviations = np.hstack(list(map(gaps, resamples))) - gaps(np.ones((1, count)))
    tail = (1 - CONFIDENCE) / 2
    differences = {}
    for name, found in zip(names, deviations, strict=True):
        difference = ours[name].value - theirs[name].value
        low, high = (difference + np.quantile(found, [tail, 1 - tail])).tolist()
        differences[name] = Difference(ours[name].value, theirs[name].value, difference, low, high)
    return differences


def _figures(evaluation: Evaluation, ranked_rows: Array) -> dict[str, _Figures]:
    outcomes, summary = evaluation.outcomes, evaluation.summary
    figures = {"micro_f1": _Figures(summary["micro_f1"], bootstrap.micro_f1(outcomes))}
    if summary["macro_f1"] is not None:
        figures["macro_f1"] = _Figures(summary["macro_f1"], bootstrap.macro_f1(outcomes))
    if (exact := outcomes.ranked(ranked_rows).overall().average_precision) is not None:
        resampled = bootstrap.micro_average_precision(outcomes, ranked_rows)
        figures["micro_average_precision"] = _Figures(exact, resampled)
    if outcomes.single_label:
        figures["accuracy"] = _Figures(summary["accuracy"], bootstrap.accuracy(outcomes))
    return figures


def _label_changes(candidate: Evaluation, baseline: Evaluation) -> Iterator[LabelChange]:
    before = {row["label"]: row["f1"] for row in baseline.labels}
    for row in candidate.labels:
        if row["support"]:
            label, now = row["label"], row["f1"]
            yield LabelChange(label, row["support"], now, before[label], now - before[label])


def _document_changes(
    candidate: Outcomes, baseline: Outcomes, documents: pa.Table
) -> Iterator[DocumentChange]:
    more_mistakes = _mistakes(candidate) - _mistakes(baseline)
    for row in range(candidate.documents):
        now, before = candidate.given_to(row), baseline.given_to(row)
        if now != before:
            yield DocumentChange(
                id=documents["id"][row].as_py(),
                labels=sorted(candidate.true_of(row)),
                added=sorted(now - before),
                removed=sorted(before - now),
                more_mistakes=int(more_mistakes[row]),
                text=documents["text"][row].as_py(),
            )


def _mistakes(outcomes: Outcomes) -> Array:
    """For each document, its labels that were wrongly given or missed."""
    return np.asarray((outcomes.judged + outcomes.applies - 2 * outcomes.true_positives).sum(1))
