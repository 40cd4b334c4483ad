"""Texts in, annotations out: the path that every interface shares. No TensorFlow here."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.inference.explanations import Explainer
from ssokse.inference.share import UNSCORED
from ssokse.model.folded import FoldedModel
from ssokse.model.model import Model
from ssokse.model.retrieval import Queries
from ssokse.model.shortlist import ALL_LABELS, Shortlist
from ssokse.model.titles import titles_of
from ssokse.native.arrays import Array, blocks
from ssokse.options import Extras, Rule
from ssokse.text.counter import TermCounter


class Status(IntEnum):
    OK = 0
    BELOW_THRESHOLD = 1
    EMPTY_TEXT = 2
    NO_KNOWN_TERMS = 3
    UNFAMILIAR = 4


STATUSES = pa.array([status.name.lower() for status in Status])  # As annotations spell them.
CELLS = 2_000_000  # Scores held at once.
RANKED_AT_ONCE = 512  # Documents. Each candidate has some thirty features.


class Scores(NamedTuple):
    rows: csr_array
    embeddings: Array  # Zero for a document with no known term,
    probabilities: Array  # and base rates. (documents, places), as are the logits.
    unfamiliar: Array
    logits: Array  # Before calibration.
    shortlist: Shortlist

    def withheld(self, rule: Rule) -> Array:
        """Which documents get no label, whatever their scores."""
        unusable = np.diff(self.rows.indptr) == 0
        return np.asarray(unusable if rule.tag_unfamiliar else unusable | self.unfamiliar)


class Focus(NamedTuple):
    """A label whose scores the caller wants, and which this threshold alone decides."""

    label: str
    threshold: float


@dataclass
class Annotated:
    """Annotations, and the word counts that show drift."""

    table: pa.RecordBatch
    words: int
    unknown_words: int
    focus_scores: Array  # Empty without a focus.


class Scorer:
    """Safe to share between threads."""

    def __init__(self, model: Model, focus: Focus | None = None) -> None:
        self.model, self.focus = model, focus
        self.folded = FoldedModel(model.space, model.names, model.weights)
        most = RANKED_AT_ONCE if model.ranker else 4096
        self.block_size = int(np.clip(CELLS // model.places, 1, most))
        self._dense_size = CELLS // len(model.labels)
        self._labels = pa.array(model.labels.ids, pa.string())
        self._counters: list[TermCounter] = []  # Each keeps a cache, and serves one thread.
        self._lock = threading.Lock()

    def count(self, texts: pa.Array) -> tuple[csr_array, Array]:
        """Term counts, and each text's number of unknown words."""
        with self._counter() as counter:
            return counter.count(texts)

    def titles(self, texts: pa.Array) -> csr_array | None:
        """The term counts of the texts' titles, if the model reads them."""
        if not self.model.ranker:
            return None
        return self.count(titles_of(self.model.text_analyser().visible(texts)))[0]

    def score(
        self, counts: csr_array, unknown: Array | None = None, titles: csr_array | None = None
    ) -> Scores:
        """`unknown` has each document's number of words that the corpus lacked."""
        rows, familiarity = self.model.space.rows(counts), self.model.familiarity
        unfamiliar, trust = np.zeros(counts.shape[0], bool), None
        if familiarity:
            unknown = np.zeros(counts.shape[0], np.int32) if unknown is None else unknown
            unfamiliar, trust = familiarity.judge(counts, unknown)
        embeddings = self.folded.embed(rows)
        if ranker := self.model.ranker:
            queries = Queries.of(self.model.space, rows, titles, embeddings)
            shortlist, logits = ranker.logits(queries, trust)
        else:
            shortlist, logits = ALL_LABELS, self.folded.logits(rows, embeddings, trust)
        probabilities = self.model.decisions.probabilities(logits, shortlist)
        unusable = np.flatnonzero(np.diff(counts.indptr) == 0)
        embeddings[unusable] = 0
        probabilities[unusable] = shortlist[unusable].take(self.model.base_rates)
        return Scores(rows, embeddings, probabilities, unfamiliar, logits, shortlist)

    def choose(self, scores: Scores, rule: Rule) -> Array:
        """(documents, places): which labels are given."""
        chosen = self.model.decisions.choose(scores.probabilities, rule, scores.shortlist)
        chosen[scores.withheld(rule)] = False
        if self.focus:
            rows, places = self._focus_cells(scores)
            chosen[rows, places] = self._focus_scores(scores, rule)[rows] >= self.focus.threshold
        return chosen

    def ranked(self, scores: Scores, rule: Rule) -> tuple[Array, Array, Array]:
        """Row and place of each label given, a row's best first; and where each row's start."""
        chosen = self.choose(scores, rule)
        row, place = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
        # One key sorts faster than two, and a positive float's bits are in its own order.
        key = (row << 32) - scores.probabilities[row, place].view(np.int32)
        starts = np.searchsorted(row, np.arange(len(chosen) + 1)).astype(np.int32)
        return row, place[np.argsort(key, kind="stable")], starts

    def score_all(self, documents: pa.Array | csr_array) -> Iterator[Scores]:
        """The scores of texts or count vectors, a block at a time."""
        texts = isinstance(documents, pa.Array)
        for part in blocks(
            max(len(documents) if texts else documents.shape[0], 1), self.block_size
        ):
            block = documents[part]
            yield self.score(*self.count(block), self.titles(block)) if texts else self.score(block)

    def dense_blocks(self, documents: int) -> Iterator[slice]:
        """Blocks that are small enough to hold a score for every label. There is at least one."""
        return blocks(max(documents, 1), self._dense_size)

    def tally(self, documents: pa.Array | csr_array) -> tuple[Array, int]:
        """How often each label is given by default, and how many documents get none."""
        given, untagged = np.zeros(len(self.model.labels)), 0
        for scores in self.score_all(documents):
            chosen = self.choose(scores, Rule())
            given += scores.shortlist.totals(chosen)
            untagged += int((~chosen.any(1)).sum())
        return given, untagged

    def annotate(self, texts: pa.Array, rule: Rule, extras: Extras) -> Annotated:
        """One row a text: status, labels (best first) and any extras."""
        size = min(self.block_size, self._dense_size) if extras.all_scores else self.block_size
        parts = [
            self._annotate(texts[part], rule, extras) for part in blocks(max(len(texts), 1), size)
        ]
        return Annotated(
            pa.concat_batches([part.table for part in parts]),
            sum(part.words for part in parts),
            sum(part.unknown_words for part in parts),
            np.concatenate([part.focus_scores for part in parts]),
        )

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.model, self.folded, self._places, self.block_size)

    @contextmanager
    def _counter(self) -> Iterator[TermCounter]:
        """One that no other thread is using."""
        with self._lock:
            idle = self._counters.pop() if self._counters else None
        counter = idle or TermCounter(self.model.text_analyser(), self.model.vocabulary)
        yield counter
        self._counters.append(counter)

    def _places(self, texts: pa.Array, rows: Array, terms: Array) -> pa.Array:
        with self._counter() as counter:
            return counter.places(texts, rows, terms)

    def _annotate(self, texts: pa.Array, rule: Rule, extras: Extras) -> Annotated:
        counts, unknown = self.count(texts)
        titles = self.titles(texts)
        scores = self.score(counts, unknown, titles)
        row, place, starts = self.ranked(scores, rule)
        label, score = scores.shortlist.labels_at(row, place), scores.probabilities[row, place]

        status = np.where(np.diff(starts) > 0, Status.OK, Status.BELOW_THRESHOLD)
        status[scores.withheld(rule)] = Status.UNFAMILIAR
        if len(unusable := np.flatnonzero(np.diff(counts.indptr) == 0)):
            trimmed = pc.utf8_trim_whitespace(texts.take(unusable))
            empty = pc.binary_length(trimmed).to_numpy() == 0
            status[unusable] = np.where(empty, Status.EMPTY_TEXT, Status.NO_KNOWN_TERMS)

        fields = {"label": self._labels.take(label), "score": six_digits(score)}
        if extras.explain:
            fields["words"] = self.explainer.words(texts, counts, titles, row, label)
        given = pa.StructArray.from_arrays(fields.values(), list(fields))
        columns = {
            "status": STATUSES.take(status),
            "labels": pa.ListArray.from_arrays(starts, given),
        }
        if extras.all_scores:
            names = self._labels.take(np.tile(np.arange(len(self._labels)), len(texts)))
            every = scores.shortlist.spread(scores.probabilities)
            values = six_digits(every.ravel())
            columns["scores"] = pa.MapArray.from_arrays(_starts(every), names, values)
        if extras.embeddings:
            values = pa.array(scores.embeddings.ravel())
            columns["embedding"] = pa.ListArray.from_arrays(_starts(scores.embeddings), values)
        missed = int(unknown.sum())
        return Annotated(
            pa.record_batch(columns),
            self.model.space.words_in(counts) + missed,
            missed,
            self._focus_scores(scores, rule),
        )

    def _focus_scores(self, scores: Scores, rule: Rule) -> Array:
        if not self.focus:
            return np.empty(0)
        found = np.full(len(scores.probabilities), UNSCORED)
        rows, places = self._focus_cells(scores)
        found[rows] = scores.probabilities[rows, places]
        return np.where(scores.withheld(rule), UNSCORED, found)

    def _focus_cells(self, scores: Scores) -> tuple[Array, Array]:
        assert self.focus
        column = self.model.labels.columns[self.focus.label]
        return scores.shortlist.places_of(np.full(len(scores.probabilities), column))


_POWERS = 10.0 ** np.arange(23)  # The powers of ten that a double holds exactly.


def six_digits(probabilities: Array) -> pa.Array:
    """Rounded so that the shortest decimal form has six significant digits at most."""
    probabilities = np.maximum(probabilities, 1e-16)
    scale = _POWERS[5 - np.floor(np.log10(probabilities)).astype(np.intp)]
    return pa.array(np.rint(probabilities * scale) / scale)


def _starts(rows: Array) -> Array:
    return np.arange(len(rows) + 1, dtype=np.int32) * np.int32(rows.shape[1])
