"""Run a model over labelled documents, a batch at a time."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import identities, labels_in
from ssokse.errors import DataError
from ssokse.evaluation.calibration import contending
from ssokse.evaluation.metrics import Evaluation, measure
from ssokse.evaluation.mistakes import Worst
from ssokse.evaluation.outcomes import NO_LABEL, Outcomes
from ssokse.evaluation.sample import ScoreSample
from ssokse.inference.scoring import Scorer
from ssokse.native.arrays import Array
from ssokse.native.sparse import stack
from ssokse.options import Rule

PRECISION_AT = (1, 3, 5)  # The usual ones in extreme multi-label classification.


class Evaluator:
    """Gathers a model's outcomes. A label that the model lacks scores zero.

    Args:
        scorer: The model.
        rule: How it chooses labels.
        renamed: What the documents call some of the model's labels, or None for a retired one.
            Labels that share a new name count as one, with the highest of their scores.
    """

    def __init__(
        self, scorer: Scorer, rule: Rule, renamed: Mapping[str, str | None] | None = None
    ) -> None:
        self._scorer, self._rule = scorer, rule
        self._columns = _Columns(scorer.model.labels.ids, renamed or {})
        self._labels = list(self._columns.labels)
        self._unlabelled = 0
        self._said: list[pa.RecordBatch] = []
        self._given: list[csr_array] = []
        self._best_given: list[Array] = []
        self._contenders: list[tuple[Array, Array]] = []
        self._hits = dict.fromkeys(PRECISION_AT, 0)
        self._sample = ScoreSample(len(self._labels))
        self._wrongly_given, self._missed = Worst(right_score=0), Worst(right_score=1)

    def add(self, documents: pa.Array | csr_array, records: pa.RecordBatch) -> None:
        """`records` has labels and not_labels; with id and text too, mistakes are noted."""
        rows = np.flatnonzero(pc.is_valid(records["labels"]))
        self._unlabelled += len(records) - len(rows)
        if not len(rows):
            return
        records = records.take(rows)
        documents = documents[rows] if isinstance(documents, csr_array) else documents.take(rows)
        self._labels += sorted(labels_in(records) - set(self._labels))
        self._said.append(records.select(["labels", "not_labels"]))
        targets, hashes, start = Targets.of(records, self._labels), identities(documents), 0
        for block in self._scorer.score_all(documents):
            scores = self._columns.merged(block.probabilities)
            given = self._columns.merged(self._scorer.choose(block, self._rule))
            part = slice(start, start + len(scores))
            start = part.stop
            applies, checked = (each[:, : scores.shape[1]] > 0 for each in targets.dense(part))
            self._sample.add(hashes[part], scores)
            self._note(scores, given, applies, checked)
            if "text" in records.schema.names:
                wrong = given & checked & ~applies
                self._wrongly_given.add(wrong, scores, records[part], self._labels)
                self._missed.add(applies & ~given, scores, records[part], self._labels)

    def result(self) -> Evaluation:
        if not self._said:
            raise DataError("no document is labelled, so there is nothing to measure")
        ranked_rows, ranked_scores = self._sample.result()
        applies, scores = map(np.concatenate, zip(*self._contenders, strict=True))
        outcomes = Outcomes(
            labels=self._labels,
            known=len(self._columns.labels),
            single_label=self._scorer.model.decisions.mode.single,
            targets=Targets.of(pa.concat_batches(self._said), self._labels),
            given=stack(self._given, len(self._labels)),
            best_given=np.concatenate(self._best_given),
            hits_at=self._hits,
            ranked_rows=ranked_rows,
            ranked_scores=ranked_scores,
            contender_applies=applies,
            contender_scores=scores,
        )
        mistakes = self._wrongly_given.mistakes, self._missed.mistakes
        return measure(outcomes, self._unlabelled, *mistakes)

    def _note(self, scores: Array, given: Array, applies: Array, checked: Array) -> None:
        """All four are (documents, the model's labels)."""
        self._given.append(csr_array(given).astype(np.float32))
        best = np.where(given, scores, -1).argmax(1)
        self._best_given.append(np.where(given.any(1), best, NO_LABEL))
        contenders = contending(scores, given) & checked
        self._contenders.append((applies[contenders], scores[contenders]))
        right = np.take_along_axis(applies, _best_columns(np.where(checked, scores, -1)), 1)
        for k in PRECISION_AT:
            self._hits[k] += int(right[:, :k].sum())


class _Columns:
    """A model's columns, under the labels that they have since been given."""

    def __init__(self, ids: tuple[str, ...], renamed: Mapping[str, str | None]) -> None:
        sources: dict[str, list[int]] = {}
        for column, label in enumerate(ids):
            if (now := renamed.get(label, label)) is not None:
                sources.setdefault(now, []).append(column)
        self.labels = list(sources)
        self._one_to_one = len(sources) == len(ids)
        self._order = [column for group in sources.values() for column in group]
        self._starts = np.cumsum([0, *map(len, sources.values())])[:-1]

    def merged(self, values: Array) -> Array:
        if self._one_to_one:
            return values
        return np.maximum.reduceat(values[:, self._order], self._starts, axis=1)


def _best_columns(scores: Array) -> Array:
    """Each row's highest-scored columns, best first, as many as PRECISION_AT needs."""
    count = min(max(PRECISION_AT), scores.shape[1])
    best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return np.take_along_axis(best, np.take_along_axis(-scores, best, 1).argsort(1), 1)
