"""Cross-validation inside training: it picks the penalty and the number of steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ssokse.model.decisions import calibrate
from ssokse.model.model import Weights
from ssokse.model.posterior import Posterior
from ssokse.native.arrays import Array, blocks
from ssokse.settings import Settings
from ssokse.training.examples import FOLDS, SAMPLED_LABELS, Examples, batch_size

HELD_OUT_DOCUMENTS = 3000  # Once so many are held out, further folds add little.
HELD_OUT_CELLS = 25_000_000  # Documents x labels scored out of fold, at most.
SEARCH_CELLS = 1e9  # The search stops once its steps have seen this many documents x labels.
GAIN = 0.002  # The share of the loss that a candidate must save, to rule out noise.


@dataclass(frozen=True)
class Recipe:
    lambda3: float
    steps: int


@dataclass(frozen=True)
class OutOfFold:
    """All (held-out documents, labels)."""

    logits: Array
    applies: Array
    checked: Array

    def loss(self) -> float:
        return calibrate(self.logits[self.checked], self.applies[self.checked])[2]


Fit = Callable[[Array, Recipe], Weights]


def first_recipe(examples: Examples, settings: Settings) -> Recipe:
    one_pass = -(-examples.count // batch_size(examples.count))
    steps = max(40, min(10 * one_pass, 400), 3 * one_pass)
    lambda3 = 0.25 if settings.lambda3 is None else settings.lambda3
    return Recipe(lambda3, settings.steps or steps)


def search(examples: Examples, settings: Settings, fit: Fit) -> tuple[Recipe, OutOfFold]:
    """Climb from the first recipe, one setting at a time, while the held-out loss falls."""
    best = first_recipe(examples, settings)
    scores = out_of_fold(examples, settings, fit, best)
    labels = min(examples.label_count, 3 * SAMPLED_LABELS)
    step_cells = len(_held_out(examples, settings)) * batch_size(examples.count) * labels
    spent = best.steps * step_cells

    def climb(move: Callable[[Recipe], Recipe], times: int) -> bool:
        nonlocal best, scores, spent
        start = best
        for _ in range(times):
            spent += move(best).steps * step_cells
            if spent > SEARCH_CELLS:
                break
            trial = out_of_fold(examples, settings, fit, move(best))
            if trial.loss() >= scores.loss() * (1 - GAIN):
                break
            best, scores = move(best), trial
        return best != start

    if settings.lambda3 is None and not climb(lambda r: replace(r, lambda3=r.lambda3 / 2.5), 2):
        climb(lambda r: replace(r, lambda3=r.lambda3 * 2.5), 2)
    if settings.steps is None:
        climb(lambda r: replace(r, steps=r.steps * 2), 2)
    return best, scores


def out_of_fold(examples: Examples, settings: Settings, fit: Fit, recipe: Recipe) -> OutOfFold:
    logits, rows = [np.zeros((0, examples.label_count), np.float32)], [np.zeros(0, np.int64)]
    for held in _held_out(examples, settings):
        weights = fit(np.flatnonzero(examples.fold != examples.fold[held[0]]), recipe)
        posterior = Posterior(examples.space, examples.kernel, examples.names, weights, settings)
        logits += [posterior.logits(examples.rows[held[part]]) for part in blocks(len(held), 2048)]
        rows.append(held)
    applies, checked = examples.targets.dense(np.concatenate(rows))
    return OutOfFold(np.vstack(logits), applies > 0, checked > 0)


def _held_out(examples: Examples, settings: Settings) -> list[Array]:
    """The rows to score in each fold. None if the labelled documents are all one text."""
    most = max(HELD_OUT_CELLS // examples.label_count, 1)
    folds: list[Array] = []
    for fold in range(min(settings.folds, FOLDS)):
        held = np.flatnonzero(examples.fold == fold)
        if 0 < len(held) < examples.count and sum(map(len, folds)) < min(HELD_OUT_DOCUMENTS, most):
            folds.append(held[:most])
    return folds
