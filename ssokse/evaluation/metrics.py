"""Measure a model on labelled documents, with scikit-learn's metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from sklearn import metrics

from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import labels_in
from ssokse.errors import DataError
from ssokse.evaluation.mistakes import Mistake, Worst
from ssokse.inference.scoring import Scorer, Scores
from ssokse.native.arrays import Array
from ssokse.native.sparse import stack
from ssokse.options import Rule

RANKED_CELLS = 30_000_000  # AUC and average precision need every score at once.
KS = (1, 3, 5)


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    labels: list[dict[str, Any]]
    applies: Array  # Flat, over the checked cells that were ranked,
    scores: Array  # and their probabilities.
    wrongly_given: list[Mistake]
    missed: list[Mistake]


class Evaluator:
    """Takes documents a batch at a time. A label that the model lacks scores zero."""

    def __init__(self, scorer: Scorer, rule: Rule) -> None:
        self.scorer, self.rule, self.labels = scorer, rule, list(scorer.model.labels)
        self.unlabelled = 0
        self._applies: list[csr_array] = []
        self._given: list[csr_array] = []
        self._ranked: list[tuple[Array, pa.RecordBatch]] = []
        self._hits, self._bare = np.zeros(len(KS)), 0
        self.wrongly_given, self.missed = Worst(right_score=0), Worst(right_score=1)

    def add(self, documents: pa.Array | csr_array, records: pa.RecordBatch) -> None:
        """`records` has labels and not_labels; with id and text too, mistakes are noted."""
        rows = np.flatnonzero(pc.is_valid(records["labels"]))
        self.unlabelled += len(records) - len(rows)
        if not len(rows):
            return
        records, start = records.take(rows), 0
        self.labels += sorted(labels_in(records) - set(self.labels))
        labelled = documents[rows] if isinstance(documents, csr_array) else documents.take(rows)
        targets = Targets.of(records, self.labels)
        for scores in self.scorer.score_all(labelled):
            part = slice(start, start + len(scores.probabilities))
            start = part.stop
            self._add(scores, records[part], *(x > 0 for x in targets.dense(part)))

    def result(self) -> Evaluation:
        if not self._applies:
            raise DataError("no document is labelled, so there is nothing to measure")
        width, known = len(self.labels), len(self.scorer.model.labels)
        # A spare column keeps scikit-learn from reading a lone label as two classes.
        applies, given = (stack(parts, width + 1) for parts in (self._applies, self._given))
        options = {"labels": range(width), "zero_division": 0}
        precision, recall, f1, support = metrics.precision_recall_fscore_support(
            applies, given, **options
        )
        micro = metrics.precision_recall_fscore_support(applies, given, average="micro", **options)

        scores = np.pad(np.vstack([p for p, _ in self._ranked]), ((0, 0), (0, width - known)))
        ranked = Targets.of(pa.concat_batches([lists for _, lists in self._ranked]), self.labels)
        truth, checked = (x > 0 for x in ranked.dense(slice(None)))
        each = [_ranking(t[c], s[c]) for t, s, c in zip(truth.T, scores.T, checked.T, strict=True)]
        overall, documents = _ranking(truth[checked], scores[checked]), applies.shape[0]
        summary = {
            "documents": documents,
            "ranked_documents": len(scores),
            "unlabelled_documents": self.unlabelled,
            "micro_auc": overall[0],
            "macro_auc": _mean([auc for auc, _ in each]),
            "micro_average_precision": overall[1],
            "macro_average_precision": _mean([average for _, average in each]),
            "micro_f1": float(micro[2]),
            "macro_f1": _mean(f1[support > 0].tolist()),
            "micro_precision": float(micro[0]),
            "micro_recall": float(micro[1]),
            **{
                f"precision_at_{k}": float(n / k / documents)
                for k, n in zip(KS, self._hits, strict=True)
            },
            "calibration_error": calibration_error(truth[checked], scores[checked]),
            "untagged_share": self._bare / documents,
            "unseen_labels": sorted(self.labels[n] for n in range(known, width) if support[n]),
        }
        names = "label", "support", "precision", "recall", "f1", "auc", "average_precision"
        columns = (
            self.labels,
            *(x.tolist() for x in (support.astype(int), precision, recall, f1)),
            *zip(*each, strict=True),
        )
        table = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        table.sort(key=lambda row: (-row["support"], row["label"]))
        return Evaluation(
            summary,
            table,
            truth[checked],
            scores[checked],
            self.wrongly_given.mistakes,
            self.missed.mistakes,
        )

    def _add(self, scores: Scores, records: pa.RecordBatch, applies: Array, checked: Array) -> None:
        probabilities, chosen = scores.probabilities, self.scorer.choose(scores, self.rule)
        known = probabilities.shape[1]
        self._bare += int((~chosen.any(1)).sum())
        chosen &= checked[:, :known]
        self._applies.append(_sparse(applies))
        self._given.append(_sparse(chosen))
        if sum(p.size for p, _ in self._ranked) < RANKED_CELLS:
            self._ranked.append((probabilities, records.select(["labels", "not_labels"])))

        self._hits += _hits(np.where(checked[:, :known], probabilities, -1), applies)
        if "text" in records.schema.names:
            applies = applies[:, :known]
            self.wrongly_given.add(chosen & ~applies, probabilities, records, self.labels)
            self.missed.add(applies & ~chosen, probabilities, records, self.labels)


def reliability(applies: Array, scores: Array) -> tuple[Array, Array, Array]:
    """Mean score, share that applied, and size of ten equal bins, less the empty ones."""
    bins = np.minimum((scores * 10).astype(int), 9)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        np.bincount(bins, scores)[used] / sizes[used],
        np.bincount(bins, applies)[used] / sizes[used],
        sizes[used],
    )


def calibration_error(applies: Array, scores: Array) -> float | None:
    promised, seen, sizes = reliability(applies, scores)
    return float(np.average(abs(promised - seen), weights=sizes)) if len(sizes) else None


def _hits(scores: Array, applies: Array) -> list[int]:
    """For each of KS, how many of the documents' k best labels apply."""
    top = np.argpartition(-scores, min(KS[-1], scores.shape[1]) - 1, axis=1)[:, : KS[-1]]
    top = np.take_along_axis(top, np.take_along_axis(-scores, top, 1).argsort(1), 1)
    right = np.take_along_axis(applies, top, 1)
    return [int(right[:, :k].sum()) for k in KS]


def _sparse(mask: Array) -> csr_array:
    cells = np.divmod(np.flatnonzero(mask), mask.shape[1])
    return csr_array((np.ones(len(cells[0]), np.int8), cells), shape=mask.shape)


def _ranking(applies: Array, scores: Array) -> tuple[float | None, float | None]:
    """ROC AUC and average precision, where they are defined."""
    if not applies.any():
        return None, None
    auc = None if applies.all() else float(metrics.roc_auc_score(applies, scores))
    return auc, float(metrics.average_precision_score(applies, scores))


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
