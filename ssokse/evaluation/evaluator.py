"""Run a model over labelled documents, a batch at a time."""

from collections.abc import Iterator, Mapping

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
from ssokse.model.shortlist import ALL_LABELS, Shortlist
from ssokse.native.arrays import Array
from ssokse.native.sparse import padded, stack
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
        self._sample = ScoreSample()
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
        for shortlist, scores, given in self._decided(documents):
            part = slice(start, start + len(scores))
            start = part.stop
            applies, checked = shortlist.truth(targets, part, scores.shape[1])
            self._sample.add(hashes[part], shortlist, scores)
            self._note(shortlist, scores, given, applies, checked)
            if "text" in records.schema.names:
                shape = len(scores), len(self._columns.labels)
                wrong = shortlist.sparse(given & checked & ~applies)
                missed = padded(targets.positive[part], shape) > shortlist.sparse(given)
                at_fault = shortlist.sparse(np.where(given != applies, scores, 0))
                self._wrongly_given.add(wrong, at_fault, records[part], self._labels)
                self._missed.add(missed, at_fault, records[part], self._labels)

    def result(self) -> Evaluation:
        if not self._said:
            raise DataError("no document is labelled, so there is nothing to measure")
        ranked_rows, ranked_shortlist, ranked_scores = self._sample.result()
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
            ranked_shortlist=ranked_shortlist,
            ranked_scores=ranked_scores,
            contender_applies=applies,
            contender_scores=scores,
        )
        mistakes = self._wrongly_given.mistakes, self._missed.mistakes
        return measure(outcomes, self._unlabelled, *mistakes)

    def _decided(self, documents: pa.Array | csr_array) -> Iterator[tuple[Shortlist, Array, Array]]:
        """For each block: its shortlist, and the score in each place and whether it is given."""
        for block in self._scorer.score_all(documents):
            given = self._scorer.choose(block, self._rule)
            if self._columns.one_to_one:
                yield block.shortlist, block.probabilities, given
                continue
            # Two candidates may have become one label, so labels merge among all of them.
            for part in self._scorer.dense_blocks(len(given)):
                spread = block.shortlist[part].spread
                scores, chosen = spread(block.probabilities[part]), spread(given[part])
                yield ALL_LABELS, self._columns.merged(scores), self._columns.merged(chosen)

    def _note(
        self, shortlist: Shortlist, scores: Array, given: Array, applies: Array, checked: Array
    ) -> None:
        """The arrays are (documents, places)."""
        self._given.append(shortlist.sparse(given).astype(np.float32))
        best = shortlist.labels_at(np.arange(len(given)), np.where(given, scores, -1).argmax(1))
        self._best_given.append(np.where(given.any(1), best, NO_LABEL))
        contenders = contending(scores, given) & checked
        self._contenders.append((applies[contenders], scores[contenders]))
        right = np.take_along_axis(applies, _best_places(np.where(checked, scores, -1)), 1)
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
        self.one_to_one = len(sources) == len(ids)
        self._order = [column for group in sources.values() for column in group]
        self._starts = np.cumsum([0, *map(len, sources.values())])[:-1]

    def merged(self, values: Array) -> Array:
        return np.maximum.reduceat(values[:, self._order], self._starts, axis=1)


def _best_places(scores: Array) -> Array:
    """Each row's highest-scored places, best first, as many as PRECISION_AT needs."""
    count = min(max(PRECISION_AT), scores.shape[1])
    best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return np.take_along_axis(best, np.take_along_axis(-scores, best, 1).argsort(1), 1)
