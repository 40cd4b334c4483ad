"""Which words drove a label."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.special import logsumexp

from ssokse.model.folded import FoldedModel
from ssokse.model.model import Model
from ssokse.model.retrieval import Queries
from ssokse.model.shortlist import ALL_LABELS, Shortlist
from ssokse.native.arrays import Array, blocks
from ssokse.native.compiler import compiled
from ssokse.native.sparse import largest_per_row, parts
from ssokse.text.counter import TermCounter
from ssokse.text.terms import Kind, kinds_of

WORDS = 5
_LEFT_OUT_AT_ONCE = 1024  # Terms. Their documents' codes then stay in the processor's cache.
OFF_THE_LIST = -100  # The logit of a label that is no longer a candidate: under any other.
Places = Callable[[pa.Array, Array, Array], pa.Array]  # As `TermCounter.places`.


class Explainer:
    def __init__(self, model: Model, folded: FoldedModel, places: Places, block_size: int) -> None:
        self.model, self.folded, self._places = model, folded, places
        self._block_size = block_size  # Documents that are scored at once.
        self._kinds = kinds_of(model.vocabulary)

    def words(
        self, texts: pa.Array, counts: csr_array, titles: csr_array | None, row: Array, label: Array
    ) -> pa.Array:
        """For each (row, label), words without which it would score lower, most first."""
        given, term = self._drivers(counts[row], _some(titles, row), label)
        words = self._as_spelt(texts, row[given], term)
        # Two parts of one word name it once.
        keys = given * len(words.dictionary) + words.indices.to_numpy()
        first = np.sort(np.unique(keys, return_index=True)[1])
        starts = np.searchsorted(given[first], np.arange(len(row) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(starts, words.take(first).dictionary_decode())

    def top_words(self, count: int) -> dict[str, list[str]]:
        """For each label, the words of the corpus that add most to it."""
        words, labels, top = self.model.words, self.model.labels.ids, {}
        stems = np.flatnonzero(self._kinds == Kind.STEM)
        if self.model.ranker:
            pulls = largest_per_row(self.model.ranker.term_pulls()[:, stems], count)
            for label, (start, end) in zip(labels, pairwise(pulls.indptr), strict=True):
                best = pulls.indices[start:end][np.argsort(-pulls.data[start:end])]
                top[label] = [words[term] for term in stems[best]]
            return top
        for part in blocks(len(labels), 256):
            for label, row in zip(
                labels[part], self.folded.term_pulls(part)[:, stems], strict=True
            ):
                best = np.argpartition(-row, min(count, len(row) - 1))[:count]
                top[label] = [words[term] for term in stems[best[np.argsort(-row[best])]]]
        return top

    def _drivers(
        self, counts: csr_array, titles: csr_array | None, label: Array
    ) -> tuple[Array, Array]:
        """(row, term) of each driver: guessed to first order, then proved by leaving it out."""
        if not len(label):
            return label, label
        rows = self.model.space.rows(counts)
        pulls, _, starts = parts((self.model.ranker or self.folded).pulls(rows, label))
        row, at = _strongest(pulls, starts)
        fall = self._log_odds(counts, titles, label)[row]
        for part in blocks(len(row), min(self._block_size, _LEFT_OUT_AT_ONCE)):
            fall[part] -= self._without(counts, rows, titles, label, row[part], at[part])
        fall[np.diff(rows.indptr)[row] == 1] = np.inf  # Without its one term, a text gets no label.
        order = np.lexsort((-fall, row))
        order = order[fall[order] > 0]
        return row[order], rows.indices[at[order]].astype(np.int64)

    def _without(
        self,
        counts: csr_array,
        rows: csr_array,
        titles: csr_array | None,
        label: Array,
        row: Array,
        at: Array,
    ) -> Array:
        """The log odds of each row's label without one term, which is stored `at` that place."""
        terms = rows.indices[at]
        if self.model.space.additive and not self.model.ranker:
            cells = rows.data[at], terms, np.arange(len(at) + 1)
            alone, near = csr_array(cells, (len(at), rows.shape[1])), rows[row[0] : row[-1] + 1]
            logits = self.folded.logits_without(near, row - row[0], alone)
            return self._own(ALL_LABELS, logits, label[row])
        without = counts[row]
        without.data[without.indices == np.repeat(terms, np.diff(without.indptr))] = 0
        without.eliminate_zeros()
        return self._log_odds(without, _some(titles, row), label[row])

    def _log_odds(self, counts: csr_array, titles: csr_array | None, label: Array) -> Array:
        """Of each row's label. They rank as probabilities do, and do not round to one."""
        return np.concatenate(
            [
                self._own(*self._logits(counts[part], _some(titles, part)), label[part])
                for part in blocks(len(label), self._block_size)
            ]
        )

    def _own(self, shortlist: Shortlist, logits: Array, label: Array) -> Array:
        mode = self.model.decisions.mode.within(shortlist)
        rows, places = shortlist.places_of(label)
        own = np.full(len(logits), OFF_THE_LIST, np.float32)
        own[rows] = logits[rows, places]
        if mode.single:
            logits[rows, places] = mode.logit_of_none
            own -= logsumexp(logits, axis=1)
        return own

    def _logits(self, counts: csr_array, titles: csr_array | None) -> tuple[Shortlist, Array]:
        space, ranker = self.model.space, self.model.ranker
        rows = space.rows(counts)
        if not ranker:
            return ALL_LABELS, self.folded.logits(rows)
        left = None if titles is None else titles * counts  # A word goes from the title too.
        return ranker.logits(Queries.of(space, rows, left, self.folded.embed(rows)))

    def _as_spelt(self, texts: pa.Array, row: Array, term: Array) -> pa.DictionaryArray:
        """For each (row, term), the words that give it in that text."""
        places = self._places(texts, row, term)
        if (is_pair := self._kinds[term] == Kind.PAIR).any():
            whole = self.model.text_analyser().visible(texts).take(pa.array(row, mask=~is_pair))
            places = pc.coalesce(whole.cast(places.type), places)
        # Most places recur, so Python reads each distinct one only once.
        places, width = pc.dictionary_encode(places), len(self._kinds)
        keys = places.indices.to_numpy().astype(np.int64) * width + term
        distinct, which = np.unique(keys, return_inverse=True)
        stretches = places.dictionary.take(distinct // width).to_pylist()
        words = [
            self._spellings(stretch).get(column, self.model.words[column])
            for stretch, column in zip(stretches, (distinct % width).tolist(), strict=True)
        ]
        return pc.dictionary_encode(pa.array(words, pa.string())).take(which)

    @cached_property
    def _spellings(self) -> Callable[[str], dict[int, str]]:
        """How a stretch of text first spells each of its terms."""
        counter = TermCounter(self.model.text_analyser(), self.model.vocabulary)
        return lru_cache(30_000)(lambda text: dict(reversed(list(counter.spellings(text)))))


def _some(titles: csr_array | None, rows: Array | slice) -> csr_array | None:
    return None if titles is None else titles[rows]


@compiled
def _strongest(pulls: Array, starts: Array) -> tuple[Array, Array]:
    """The row and the place of each row's largest pulls, which it overwrites."""
    found, size = np.empty((2, WORDS * (len(starts) - 1)), np.int64), 0
    for row in range(len(starts) - 1):
        start, end = starts[row], starts[row + 1]
        for _ in range(min(WORDS, end - start)):
            best = start + pulls[start:end].argmax()
            found[0, size], found[1, size], pulls[best] = row, best, -np.inf
            size += 1
    return found[0, :size], found[1, :size]
