"""The figures of an evaluation."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ssokse.evaluation.calibration import Bin, calibration_error, reliability
from ssokse.evaluation.mistakes import Mistake
from ssokse.evaluation.outcomes import NO_LABEL, Outcomes
from ssokse.native.arrays import Array

CONFUSIONS = 10  # The most that anyone acts on at once.


class LabelFigures(TypedDict):
    label: str
    support: int
    precision: float
    recall: float
    f1: float
    auc: float | None
    average_precision: float | None


class Confusion(NamedTuple):
    """None stands for no label."""

    label: str | None
    given: str | None
    documents: int


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    labels: list[LabelFigures]  # The commonest first.
    calibration: list[Bin]
    confusions: list[Confusion]  # Only of a single-label model.
    wrongly_given: list[Mistake]
    missed: list[Mistake]
    outcomes: Outcomes

    @property
    def has_negatives(self) -> bool:
        """If not, a model that always gives the documents' labels would look perfect."""
        return bool((self.outcomes.negatives[self.outcomes.support > 0] > 0).any())


def measure(
    outcomes: Outcomes, unlabelled: int, wrongly_given: list[Mistake], missed: list[Mistake]
) -> Evaluation:
    right, given, support = outcomes.true_positives.sum(0), outcomes.judged.sum(0), outcomes.support
    f1 = f1_score(right, given, support)
    ranked = outcomes.ranked()
    overall, by_label = ranked.overall(), list(ranked.of_labels(outcomes.known))
    contenders = outcomes.contender_applies, outcomes.contender_scores
    documents = outcomes.documents
    summary: dict[str, Any] = {
        "documents": documents,
        "ranked_documents": len(ranked.scores),
        "unlabelled_documents": unlabelled,
    }
    if outcomes.single_label:
        correct, decided = correctness(outcomes)
        summary["accuracy"] = float(ratio(correct.sum(), decided.sum()))
    summary |= {
        "micro_auc": overall.auc,
        "macro_auc": _mean([each.auc for each in by_label]),
        "micro_average_precision": overall.average_precision,
        "macro_average_precision": _mean([each.average_precision for each in by_label]),
        "micro_f1": float(f1_score(right.sum(), given.sum(), support.sum())),
        "macro_f1": _mean(f1[support > 0].tolist()),
        "micro_precision": float(ratio(right.sum(), given.sum())),
        "micro_recall": float(ratio(right.sum(), support.sum())),
        **{f"precision_at_{k}": hits / k / documents for k, hits in outcomes.hits_at.items()},
        "calibration_error": calibration_error(*contenders),
        "untagged_share": float(np.mean(outcomes.best_given == NO_LABEL)),
        "unseen_labels": sorted(
            label
            for column, label in enumerate(outcomes.labels)
            if column >= outcomes.known and support[column]
        ),
    }
    precision, recall = ratio(right, given), ratio(right, support)
    labels = [
        LabelFigures(
            label=label,
            support=int(support[column]),
            precision=float(precision[column]),
            recall=float(recall[column]),
            f1=float(f1[column]),
            auc=by_label[column].auc,
            average_precision=by_label[column].average_precision,
        )
        for column, label in enumerate(outcomes.labels)
    ]
    labels.sort(key=lambda row: (-row["support"], row["label"]))
    confusions = _confusions(outcomes) if outcomes.single_label else []
    return Evaluation(
        summary, labels, reliability(*contenders), confusions, wrongly_given, missed, outcomes
    )


def ratio(part: Any, whole: Any) -> Array:
    """Elementwise, and zero where `whole` is."""
    return np.asarray(np.asarray(part, np.float64) / np.where(whole > 0, whole, 1))


def f1_score(true_positives: Any, given: Any, support: Any) -> Array:
    """From counts, so that a bootstrap can weight them."""
    return ratio(2 * true_positives, given + support)


def correctness(outcomes: Outcomes) -> tuple[Array, Array]:
    """For each document, whether its one label is right, and whether that can be told.

    No label is right for a document that has none. A partly checked document with no label may
    yet have one, so it does not count.
    """
    has_label = np.diff(outcomes.applies.indptr) > 0
    untagged = outcomes.best_given == NO_LABEL
    applies = outcomes.applies[np.arange(outcomes.documents), outcomes.best_given] > 0
    decided = has_label | ~outcomes.targets.partial
    return np.where(untagged, ~has_label, applies) & decided, decided


def _confusions(outcomes: Outcomes) -> list[Confusion]:
    correct, decided = correctness(outcomes)
    pairs: Counter[tuple[str | None, str | None]] = Counter()
    for row in np.flatnonzero(decided & ~correct).tolist():
        best = outcomes.best_given[row]
        given = None if best == NO_LABEL else outcomes.labels[best]
        pairs.update((label, given) for label in outcomes.true_of(row) or [None])
    found = [Confusion(*pair, documents) for pair, documents in pairs.items()]
    found.sort(key=lambda each: (-each.documents, each.label or "", each.given or ""))
    return found[:CONFUSIONS]


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None
