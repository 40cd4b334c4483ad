"""Which words drove a label."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.model.folded import FoldedModel
from ssokse.model.model import Model
from ssokse.native.arrays import Array, blocks
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts, unit_rows

WORDS = 5
Count = Callable[[pa.Array], tuple[csr_array, Array]]


class Explainer:
    def __init__(self, model: Model, folded: FoldedModel, count: Count) -> None:
        self.model, self.folded, self.count = model, folded, count
        self._spelling = lru_cache(30_000)(self._spell)

    def words(self, texts: pa.Array, rows: csr_array, row: Array, label: Array) -> pa.Array:
        """For each (row, label) pair, words without which it would score lower, most first."""
        pair, term = self._drivers(rows[row], label)
        starts = np.searchsorted(pair, np.arange(len(row) + 1)).astype(np.int32)
        stems = map(self.model.vocabulary.__getitem__, term.tolist())
        words = list(map(self._spelling, self._chunks(texts, row[pair], term), stems))
        return pa.ListArray.from_arrays(starts, pa.array(words, pa.string()))

    def top_words(self, count: int) -> dict[str, list[str]]:
        """For each label, the words that add most to it."""
        words, labels, top = self.model.words, self.model.labels.ids, {}
        for part in blocks(len(labels), 256):
            for label, row in zip(labels[part], self.folded.term_pulls(part), strict=True):
                best = np.argpartition(-row, min(count, len(row) - 1))[:count]
                top[label] = [words[term] for term in best[np.argsort(-row[best])]]
        return top

    def _drivers(self, rows: csr_array, label: Array) -> tuple[Array, Array]:
        """(pair, term) of each driver: guessed to first order, then proved by leaving it out."""
        if not len(label):
            return label, label
        pair, term = _strongest(*parts(self.folded.pulls(rows, label)))
        fall = self._logits(rows, label)[pair]
        for part in blocks(len(pair), 1024):
            without = rows[pair[part]]
            without.data[without.indices == np.repeat(term[part], np.diff(without.indptr))] = 0
            without.eliminate_zeros()
            left = self._logits(unit_rows(without), label[pair[part]])
            fall[part] -= np.where(np.diff(without.indptr), left, -np.inf)
        order = np.lexsort((-fall, pair))
        order = order[fall[order] > 0]
        return pair[order], term[order]

    def _logits(self, rows: csr_array, label: Array) -> Array:
        spans = blocks(len(label), max(2_000_000 // len(self.model.labels), 1))
        logits = (np.take_along_axis(self.folded.logits(rows[p]), label[p, None], 1) for p in spans)
        return np.concatenate([each[:, 0] for each in logits])

    def _chunks(self, texts: pa.Array, row: Array, term: Array) -> list[str]:
        """For each (row, term), the first stretch of that text between spaces that holds it."""
        chunks, width = pc.ascii_split_whitespace(texts), len(self.model.vocabulary)
        found = self.count(chunks.flatten())[0].tocoo()
        cells = chunks.value_parent_indices().to_numpy()[found.row] * width + found.col
        order = np.argsort(cells, kind="stable")
        first = order[np.searchsorted(cells[order], row * width + term)]
        return list(chunks.flatten().take(found.row[first]).to_pylist())

    def _spell(self, chunk: str, stem: str) -> str:
        return next(
            (word for term, word in self.model.text_analyser().spellings(chunk) if term == stem),
            stem,
        )


@compiled
def _strongest(pulls: Array, terms: Array, starts: Array) -> tuple[Array, Array]:
    """(row, term) of each row's largest pulls, which it overwrites."""
    found, size = np.empty((2, WORDS * (len(starts) - 1)), np.int64), 0
    for row in range(len(starts) - 1):
        start, end = starts[row], starts[row + 1]
        for _ in range(min(WORDS, end - start)):
            best = start + pulls[start:end].argmax()
            found[0, size], found[1, size], pulls[best] = row, terms[best], -np.inf
            size += 1
    return found[0, :size], found[1, :size]
