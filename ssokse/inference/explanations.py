"""Which words drove a label."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, eye_array

from ssokse.model.model import Model
from ssokse.model.posterior import Posterior
from ssokse.native.arrays import Array, blocks
from ssokse.native.compiler import compiled
from ssokse.native.sparse import parts, unit_rows

WORDS = 5
Count = Callable[[pa.Array], tuple[csr_array, Array]]


class Explainer:
    def __init__(self, model: Model, posterior: Posterior, count: Count) -> None:
        self.model, self.posterior, self.count = model, posterior, count
        self._spelling = lru_cache(30_000)(self._spell)
        # How far each term alone moves a document, in units of a usual document's length.
        alone = eye_array(len(model.vocabulary), dtype=np.float32, format="csr")
        origin = posterior.encode(csr_array((1, alone.shape[0]), dtype=np.float32))
        self._codes = np.vstack(
            [posterior.encode(alone[part]) for part in blocks(len(model.vocabulary), 4096)]
        )
        self._codes -= origin
        if posterior.centre is not None:
            spread = np.diag(model.space.moments) - model.space.mean**2
            rank = len(model.space.shrinkage)
            self._codes /= np.sqrt(abs(spread[:rank] @ model.space.shrinkage**2) + 1e-8)

    def words(self, texts: pa.Array, rows: csr_array, row: Array, label: Array) -> pa.Array:
        """For each (row, label) pair, words without which it would score lower, most first."""
        pair, term = self._drivers(rows[row], label)
        starts = np.searchsorted(pair, np.arange(len(row) + 1)).astype(np.int32)
        stems = map(self.model.vocabulary.__getitem__, term.tolist())
        words = list(map(self._spelling, self._chunks(texts, row[pair], term), stems))
        return pa.ListArray.from_arrays(starts, pa.array(words, pa.string()))

    def top_words(self, count: int) -> dict[str, list[str]]:
        """For each label, the words that add most to it."""
        words, labels, top = self.model.words, self.model.labels, {}
        for part in blocks(len(labels), 256):
            pull = (self._codes @ self.posterior.head[part].T + self.posterior.direct[:, part]).T
            for label, row in zip(labels[part], pull, strict=True):
                best = np.argpartition(-row, min(count, len(row) - 1))[:count]
                top[label] = [words[term] for term in best[np.argsort(-row[best])]]
        return top

    def _drivers(self, rows: csr_array, label: Array) -> tuple[Array, Array]:
        """(pair, term) of each driver: guessed to first order, then proved by leaving it out."""
        if not len(label):
            return label, label
        labels = np.repeat(label, np.diff(rows.indptr))
        direct = self.posterior.direct[rows.indices, labels]
        pair, term = _guesses(*parts(rows), direct, self._codes, self.posterior.head[label])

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
        logits = (
            np.take_along_axis(self.posterior.logits(rows[p]), label[p, None], 1) for p in spans
        )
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
            (word for term, word in self.model.reader().spellings(chunk) if term == stem), stem
        )


@compiled
def _guesses(
    values: Array, terms: Array, starts: Array, direct: Array, codes: Array, heads: Array
) -> tuple[Array, Array]:
    """(row, term) of the terms that pull each row most toward its head."""
    pulls, found, size = direct.copy(), np.empty((2, WORDS * len(heads)), np.int64), 0
    for row in range(len(heads)):
        start, end = starts[row], starts[row + 1]
        for at in range(start, end):
            pull, code = pulls[at], codes[terms[at]]
            for axis in range(len(code)):
                pull += code[axis] * heads[row, axis]
            pulls[at] = pull * values[at]
        for _ in range(min(WORDS, end - start)):
            best = start + pulls[start:end].argmax()
            found[0, size], found[1, size], pulls[best] = row, terms[best], -np.inf
            size += 1
    return found[0, :size], found[1, :size]
