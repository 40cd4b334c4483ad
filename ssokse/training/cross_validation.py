"""Cross-validation inside training: it picks the penalty and the number of steps."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ssokse.model.folded import FoldedModel
from ssokse.model.history import Recipe
from ssokse.native.arrays import Array, blocks
from ssokse.settings import FIRST_LAMBDA3, Settings
from ssokse.training.batches import SAMPLED_LABELS, batch_size
from ssokse.training.calibration import platt
from ssokse.training.examples import FOLDS, Examples
from ssokse.training.held_out import HELD_OUT_CELLS, HeldOut
from ssokse.training.optimiser import Optimiser

HELD_OUT_DOCUMENTS = 3000  # Once so many are held out, further folds add little.
SEARCH_CELLS = 1e9  # The search stops once its steps have seen this many documents x labels.
GAIN = 0.002  # The share of the loss that a candidate must save, to rule out noise.
LAMBDA3_FACTOR = 2.5  # The held-out loss is flat enough near its best for steps so coarse.


def first_recipe(examples: Examples, settings: Settings) -> Recipe:
    """Ten passes, but from 40 steps to 400 unless three passes take more."""
    one_pass = math.ceil(examples.count / batch_size(examples.count))
    steps = max(40, min(10 * one_pass, 400), 3 * one_pass)
    lambda3 = FIRST_LAMBDA3 if settings.lambda3 is None else settings.lambda3
    return Recipe(lambda3, settings.steps or steps)


def search(optimiser: Optimiser, first: HeldOut) -> tuple[Recipe, HeldOut]:
    """Coordinate descent from the first recipe and its scores, while the held-out loss falls."""
    examples, settings = optimiser.examples, optimiser.settings
    best = first_recipe(examples, settings)
    scores = first
    labels = min(examples.label_count, 3 * SAMPLED_LABELS)
    step_cells = len(_held_out(examples, settings)) * batch_size(examples.count) * labels
    spent = best.steps * step_cells

    def improves(move: Callable[[Recipe], Recipe]) -> bool:
        """Make the move up to twice, and say whether it helped."""
        nonlocal best, scores, spent
        start = best
        for _ in range(2):
            candidate = move(best)
            spent += candidate.steps * step_cells
            if spent > SEARCH_CELLS:
                break
            trial = out_of_fold(optimiser, candidate)
            if platt(trial).loss >= platt(scores).loss * (1 - GAIN):
                break
            best, scores = candidate, trial
        return best != start

    def lambda3_times(factor: float) -> Callable[[Recipe], Recipe]:
        return lambda recipe: replace(recipe, lambda3=recipe.lambda3 * factor)

    if settings.lambda3 is None and not improves(lambda3_times(1 / LAMBDA3_FACTOR)):
        improves(lambda3_times(LAMBDA3_FACTOR))
    if settings.steps is None:
        improves(lambda recipe: replace(recipe, steps=recipe.steps * 2))
    return best, scores


def out_of_fold(optimiser: Optimiser, recipe: Recipe) -> HeldOut:
    examples = optimiser.examples
    logits, folds = [np.zeros((0, examples.label_count), np.float32)], [np.zeros(0, np.int64)]
    for held in _held_out(examples, optimiser.settings):
        weights = optimiser.fit(np.flatnonzero(examples.fold != examples.fold[held[0]]), recipe)
        model = FoldedModel(examples.space, examples.names, weights)
        logits += [model.logits(examples.rows[held[part]]) for part in blocks(len(held), 2048)]
        folds.append(held)
    rows = np.concatenate(folds)
    applies, checked = examples.targets.dense(rows)
    copies = len(rows) / len(np.unique(examples.group[rows])) if len(rows) else 1.0
    sources = examples.sources[rows]
    found = HeldOut(optimiser.mode, np.vstack(logits), applies > 0, checked > 0, sources, copies)
    return found.without(_unmet_labels(examples, rows))


def _unmet_labels(examples: Examples, rows: Array) -> Array:
    """(rows, labels): those that a model of the other folds alone would not have.

    Such a label is there only because a held-out document has it, so a match with its name is
    right far more often than it will be on new documents.
    """
    positive, names = examples.targets.positive, examples.labels.names
    unlisted = np.array([label not in names for label in examples.labels])
    unmet = [positive[np.flatnonzero(examples.fold != n)].sum(0) == 0 for n in range(FOLDS)]
    return np.asarray((np.array(unmet) & unlisted)[examples.fold[rows]])


def _held_out(examples: Examples, settings: Settings) -> list[Array]:
    """The rows to score in each fold. None if the labelled documents are all one text."""
    most = max(HELD_OUT_CELLS // examples.label_count, 1)
    folds: list[Array] = []
    for fold in range(min(settings.folds, FOLDS)):
        held = np.flatnonzero(examples.fold == fold)
        if 0 < len(held) < examples.count and sum(map(len, folds)) < min(HELD_OUT_DOCUMENTS, most):
            folds.append(held[:most])
    return folds
