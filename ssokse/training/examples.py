"""Labelled documents as the trainer takes them: weighted rows, targets and minibatches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.corpus.vectors import counts_of, label_matrix
from ssokse.model.kernels import Kernel
from ssokse.model.weighting import weigh
from ssokse.native.arrays import Array, blocks
from ssokse.native.sparse import largest_per_row
from ssokse.native.tables import product
from ssokse.training.names import Names
from ssokse.training.space import Space

FOLDS = 5
DIRECT_LIMIT = 6_000_000  # Weights in the direct path.
SHARED_TERMS = 2000  # With room for fewer terms than this, each label gets terms of its own.
SAMPLED_LABELS = 1024  # With over twice as many, a step sees its own labels and a sample.
CACHE_LIMIT = 64_000_000  # Features kept between steps; beyond it they are made again.


def batch_size(documents: int) -> int:
    return int(np.clip(-(-documents // 8), 256, 1024))


class Batch(NamedTuple):
    """n documents against c of the labels."""

    features: Array  # (n, m)
    labels: Array  # (c,)
    targets: Array  # (n, c)
    importance: Array  # (n, c): zero where unchecked, above one where sampled
    name_cosines: Array  # (n, c)
    # The direct path as a sparse product. Dense weights: cells are (document, term), and there
    # are no pairs. Pruned weights: cells are (document, label), each with its weight's index.
    cells: Array  # (k, 2)
    values: Array  # (k,)
    pairs: Array  # (k,) or (0,)


@dataclass(frozen=True)
class Targets:
    positive: csr_array  # (documents, labels)
    negative: csr_array  # Only of partly checked documents; elsewhere it is all the rest.
    partial: Array

    @classmethod
    def of(cls, table: pa.Table | pa.RecordBatch, labels: Sequence[str]) -> "Targets":
        lists = (label_matrix(table[name], labels) for name in ("labels", "not_labels"))
        return cls(*lists, np.asarray(pc.is_valid(table["not_labels"])))  # type: ignore[call-arg]

    def dense(
        self, rows: Array | slice, labels: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """Whether each label applies, and whether it was checked."""
        applies = self.positive[rows][:, labels].toarray()
        checked = np.ones_like(applies)
        if (partial := self.partial[rows]).any():
            checked[partial] = (applies + self.negative[rows][:, labels].toarray())[partial]
        return applies, checked

    def base_rates(self, rows: Array) -> Array:
        positives = self.positive[rows].sum(0)
        partial = rows[self.partial[rows]]
        checked = len(rows) - len(partial) + (self.positive + self.negative)[partial].sum(0)
        overall = (positives.sum() + 0.5) / (checked.sum() + 1)
        return np.asarray((positives + overall) / (checked + 1), np.float32)


class Examples:
    def __init__(
        self,
        table: pa.Table,
        labels: Sequence[str],
        names: Names,
        space: Space,
        kernel: Kernel,
        direct_path: bool,
    ) -> None:
        self.rows = weigh(counts_of(table, len(space.term_weights)), space.term_weights)
        self.targets = Targets.of(table, labels)
        self.names, self.space, self.kernel = names, space, kernel
        self.count, self.label_count = len(table), len(labels)
        # Copies of a text share a key, so none is on both sides of a fold.
        self.fold = np.unique(table["key"].to_numpy(), return_inverse=True)[1] % FOLDS
        self.terms, self.pruned = _direct_terms(self.rows, len(labels), direct_path)
        self._direct_rows = self.rows[:, self.terms]
        self.sampled = len(labels) > 2 * SAMPLED_LABELS

    def pairs(self, rows: Array) -> csr_array:
        """Labels x terms: each label's heaviest terms in `rows`, which keep a direct weight."""
        together = csr_array(self.targets.positive[rows].T) @ self._direct_rows[rows]
        return largest_per_row(together.sorted_indices(), DIRECT_LIMIT // self.label_count)

    def batches(
        self, rows: Array, size: int, pairs: csr_array | None, seed: int
    ) -> Iterator[Batch]:
        """Minibatches of `rows`, without end. Key order is already a shuffle."""
        parts = np.array_split(rows, -(-len(rows) // size))
        random = np.random.default_rng(seed)
        width = len(self.space.mean) + 3 * self.label_count
        keep = not self.sampled and not self.pruned and len(rows) * width <= CACHE_LIMIT
        kept: dict[int, Batch] = {}
        while True:
            for index in random.permutation(len(parts)):
                batch = kept.get(index) or self._batch(parts[index], pairs, random)
                if keep:
                    kept[index] = batch
                yield batch

    @cached_property
    def _features(self) -> Array:
        parts = blocks(self.count, 4096)
        return np.vstack([self.space.features(self.kernel(self.rows[part])) for part in parts])

    def _batch(self, rows: Array, pairs: csr_array | None, random: np.random.Generator) -> Batch:
        labels, chance = np.arange(self.label_count), np.ones(self.label_count, np.float32)
        if self.sampled:
            chance *= SAMPLED_LABELS / self.label_count
            chance[self.targets.positive[rows].indices] = 1
            labels = labels[random.random(self.label_count) < chance]
        targets, checked = self.targets.dense(rows, labels)
        if self.count * len(self.space.mean) <= CACHE_LIMIT:
            features = self._features[rows]
        else:
            features = self.space.features(self.kernel(self.rows[rows]))
        if pairs is None:
            found = self._direct_rows[rows].tocoo()
            cells, indices = (found.row, found.col), np.zeros(0, np.int64)
        else:
            numbered = csr_array((np.arange(pairs.nnz), pairs.indices, pairs.indptr), pairs.shape)
            chosen = numbered[labels].tocoo()
            found = csr_array(self._direct_rows[rows].T)[chosen.col].tocoo()
            cells, indices = (found.col, chosen.row[found.row]), chosen.data[found.row]
        return Batch(
            features,
            labels,
            targets,
            checked / chance[labels],
            product(self.rows[rows], csr_array(self.names.rows[labels].T)),
            np.column_stack(cells).astype(np.int64),
            found.data,
            indices,
        )


def _direct_terms(rows: csr_array, labels: int, wanted: bool) -> tuple[Array, bool]:
    """The terms with direct weights, and whether each label keeps only some of them."""
    frequencies = np.bincount(rows.indices) * wanted
    terms, room = np.flatnonzero(frequencies), DIRECT_LIMIT // labels
    if len(terms) <= room or room >= SHARED_TERMS:
        return np.sort(terms[np.argsort(-frequencies[terms], kind="stable")[:room]]), False
    # Common terms would be most of the work, and the semantic path knows them well.
    return terms[frequencies[terms] <= max(rows.shape[0] // 100, 100)], True
