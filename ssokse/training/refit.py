"""Fit a model's weights again, once its labelled documents or its labels have changed."""

from dataclasses import replace

import numpy as np

from ssokse.corpus.corpus import Corpus
from ssokse.model.model import Model
from ssokse.training.calibration import fit_decisions, quality
from ssokse.training.cross_validation import first_recipe, out_of_fold
from ssokse.training.examples import Examples
from ssokse.training.held_out import HeldOut
from ssokse.training.late_labels import with_reliable_negatives
from ssokse.training.many_labels import refit_ranker
from ssokse.training.optimiser import Optimiser
from ssokse.training.shift import with_corpus_precisions


def refit(
    model: Model, recalibrate: bool, afresh: bool = False, corpus: Corpus | None = None
) -> Model:
    """Onward from the model's weights, or `afresh`. Without `recalibrate` its decisions stay.

    A `corpus` shows how the model scores unlabelled documents.
    """
    if model.ranker:
        model, held_out = refit_ranker(model, recalibrate)
    else:
        model, held_out = _refit_weights(model, recalibrate, afresh)
    return with_corpus_precisions(model, held_out, corpus) if held_out and corpus else model


def _refit_weights(model: Model, recalibrate: bool, afresh: bool) -> tuple[Model, HeldOut | None]:
    assert model.labelled is not None
    examples = Examples(model.labelled, model.labels, model.names, model.space)
    examples.targets = with_reliable_negatives(examples, model.settings.seed)
    optimiser, everything = Optimiser(examples, model.settings), np.arange(examples.count)

    recipe = model.training.recipe
    recipe = replace(recipe, steps=max(recipe.steps, first_recipe(examples, model.settings).steps))
    training = replace(model.training, labelled=examples.labelled_count, recipe=recipe)
    decisions, same_mode = model.decisions, optimiser.mode is model.decisions.mode
    held_out = None
    if recalibrate or not same_mode:
        held_out = out_of_fold(optimiser, recipe)
        decisions = fit_decisions(held_out)
        found = quality(held_out, decisions)
        training = replace(training, calibrated_on=examples.labelled_count, held_out=found)

    start = model.weights if same_mode and not afresh else None
    model = replace(
        model,
        weights=optimiser.fit(everything, recipe, start),
        decisions=decisions,
        base_rates=examples.targets.base_rates(everything),
        training=training,
    )
    return model, held_out
