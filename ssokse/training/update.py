"""Continue a model on more documents."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from scipy.special import logit

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Origin
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.native.arrays import Array
from ssokse.native.sparse import padded
from ssokse.progress import counted, log
from ssokse.training.calibration import fit_decisions, quality
from ssokse.training.cross_validation import first_recipe, out_of_fold
from ssokse.training.examples import Examples
from ssokse.training.familiarity import extend_familiarity
from ssokse.training.names import fit_names
from ssokse.training.optimiser import Optimiser
from ssokse.training.reference import with_reference
from ssokse.training.space import extend_space
from ssokse.training.train import usable

RECALIBRATE_AT = 1.25  # Growth in labelled documents that repays five more fits for thresholds.


def update(model: Model, corpus: Corpus, label_names: Mapping[str, str]) -> Model:
    """Continue on `corpus`, whose vocabulary starts with the model's.

    The old labelled documents are rehearsed beside the new, so no label is forgotten; the old
    unlabelled ones live on in the moments. A text labelled again in full takes its new labels.
    """
    assert model.labelled is not None
    settings = model.settings
    labels = model.labels.extended(vectors.labels_in(corpus.labelled), label_names)
    checked_whole = corpus.labelled.filter(corpus.labelled["not_labels"].is_null())
    replaced = pc.is_in(model.labelled["key"], checked_whole["key"])
    labelled = vectors.in_order([model.labelled.filter(pc.invert(replaced)), corpus.labelled])
    labelled = usable(labelled, labels)

    log.info("Continuing on %s", counted(corpus.documents, "document"))
    space = extend_space(model.space, corpus)
    names = _keep_axes(fit_names(labels, corpus, space, settings), labels, model)
    examples = Examples(labelled, labels, names, space)
    optimiser, everything = Optimiser(examples, settings), np.arange(examples.count)

    recipe = model.training.recipe
    recipe = replace(recipe, steps=max(recipe.steps, first_recipe(examples, settings).steps))
    training = replace(
        model.training,
        origin=Origin.UPDATE,
        documents=model.training.documents + corpus.documents,
        labelled=examples.count,
        recipe=recipe,
    )
    same_mode = optimiser.mode is model.decisions.mode
    if examples.count >= RECALIBRATE_AT * training.calibrated_on or not same_mode:
        held_out = out_of_fold(optimiser, recipe)
        decisions = fit_decisions(held_out)
        found = quality(held_out, decisions)
        training = replace(training, calibrated_on=examples.count, held_out=found)
    else:
        decisions, new = model.decisions, (0, len(labels) - len(model.labels))
        thresholds = np.pad(decisions.thresholds, new, constant_values=decisions.shared)
        decisions = replace(decisions, thresholds=thresholds)

    base_rates = examples.targets.base_rates(everything)
    start = _grown(model.weights, base_rates, len(corpus.vocabulary)) if same_mode else None
    model = replace(
        model,
        vocabulary=corpus.vocabulary,
        words=model.words + corpus.terms["word"][len(model.words) :].to_pylist(),
        labels=labels,
        names=names,
        space=space,
        weights=optimiser.fit(everything, recipe, start),
        decisions=decisions,
        familiarity=model.familiarity and extend_familiarity(model.familiarity, corpus, space),
        base_rates=base_rates,
        training=training,
        labelled=vectors.without_texts(labelled),
    )
    return with_reference(model, corpus)


def _keep_axes(names: Names, labels: LabelSet, earlier: Model) -> Names:
    """An unchanged name keeps its axis, which came from more documents than an update brings."""
    for row, label in enumerate(earlier.labels):
        if earlier.labels.name_of(label) == labels.name_of(label) and earlier.names.axes[row].any():
            names.axes[row] = earlier.names.axes[row]
    return names


def _grown(weights: Weights, base_rates: Array, terms: int) -> Weights:
    """The same weights, with room for new labels and terms."""
    new = base_rates[len(weights.bias) :]
    return weights._replace(
        head=np.pad(weights.head, ((0, len(new)), (0, 0))),
        direct=padded(weights.direct, (len(base_rates), terms)),
        bias=np.concatenate([weights.bias, logit(new)]),
    )
