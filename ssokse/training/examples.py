"""The labelled documents as the trainer takes them: weighted rows, targets and folds."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import Source, counts_of, sources
from ssokse.model.forward import Names
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.native.arrays import Array, blocks
from ssokse.training.near_copies import group_near_copies

FOLDS = 5
CACHE_LIMIT = 64_000_000  # Numbers kept between steps, 256 MB; beyond it they are made again.


class Examples:
    def __init__(self, table: pa.Table, labels: LabelSet, names: Names, space: Space) -> None:
        self.rows = space.rows(counts_of(table, len(space.term_weights)))
        self.targets = Targets.of(table, labels.ids)
        self.table, self.labels, self.names, self.space = table, labels, names, space
        self.count, self.label_count = len(table), len(labels)
        self.sources = sources(table)
        self.labelled_count = int(np.sum(self.sources != Source.BACKGROUND))
        self.group = group_near_copies(self.rows, table["key"].to_numpy())
        self.fold = self.group % FOLDS

    def features(self, rows: Array) -> Array:
        if self.count * len(self.space.mean) <= CACHE_LIMIT:
            return self._all_features[rows]
        return self.space.features(self.rows[rows])

    @cached_property
    def _all_features(self) -> Array:
        return np.vstack([self.space.features(self.rows[p]) for p in blocks(self.count, 4096)])
