"""Minibatches of labelled documents, with negative sampling where labels are very many."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.tables import product
from ssokse.training.direct_path import Cells, DirectPath, Pruned
from ssokse.training.examples import CACHE_LIMIT, Examples

SAMPLED_LABELS = 1024  # With over twice as many, a step sees its own labels and a sample.


class Batch(NamedTuple):
    """n documents against c of the labels."""

    features: Array  # (n, m)
    labels: Array  # (c,)
    targets: Array  # (n, c)
    importance: Array  # (n, c): zero where unchecked, above one where sampled
    name_cosines: Array  # (n, c)
    direct: Cells


def batch_size(documents: int) -> int:
    """About eight batches a pass. Under 256 a step is all overhead; over 1,024 it gains little."""
    return int(np.clip(math.ceil(documents / 8), 256, 1024))


def samples_labels(examples: Examples) -> bool:
    return examples.label_count > 2 * SAMPLED_LABELS


def minibatches(examples: Examples, rows: Array, direct: DirectPath, seed: int) -> Iterator[Batch]:
    """Of `rows`, without end. The examples are in the order of a hash, so already shuffled."""
    parts = np.array_split(rows, math.ceil(len(rows) / batch_size(len(rows))))
    random = np.random.default_rng(seed)
    numbers = len(rows) * (len(examples.space.mean) + 3 * examples.label_count)
    repeats = not samples_labels(examples) and not isinstance(direct, Pruned)
    kept: dict[int, Batch] = {}
    while True:
        for index in random.permutation(len(parts)):
            batch = kept.get(index) or _batch(examples, parts[index], direct, random)
            if repeats and numbers <= CACHE_LIMIT:
                kept[index] = batch
            yield batch


def _batch(
    examples: Examples, rows: Array, direct: DirectPath, random: np.random.Generator
) -> Batch:
    count = examples.label_count
    labels, chance = np.arange(count), np.ones(count, np.float32)
    if samples_labels(examples):
        chance *= SAMPLED_LABELS / count
        chance[examples.targets.positive[rows].indices] = 1
        labels = labels[random.random(count) < chance]
    targets, checked = examples.targets.dense(rows, labels)
    return Batch(
        features=examples.features(rows),
        labels=labels,
        targets=targets,
        importance=checked / chance[labels],  # Keeps the sampled loss unbiased.
        name_cosines=product(examples.rows[rows], csr_array(examples.names.rows[labels].T)),
        direct=direct.cells(rows, labels),
    )
