"""Train a model on a prepared corpus."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import logit

from ssokse.corpus import vectors
from ssokse.corpus.corpus import NO_LABELS, Corpus
from ssokse.errors import DataError
from ssokse.model.decisions import Decisions, LabelMode
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Origin, Quality, Recipe, Training
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.model.ranker import Ranker
from ssokse.native.arrays import Array
from ssokse.progress import counted, log
from ssokse.settings import FIRST_LAMBDA3, Addition, Settings
from ssokse.teacher.teacher import Teacher
from ssokse.training.calibration import fit_decisions, platt, quality
from ssokse.training.cross_validation import first_recipe, out_of_fold, search
from ssokse.training.empty_lists import check_empty_lists
from ssokse.training.examples import Examples
from ssokse.training.familiarity import fit_familiarity
from ssokse.training.held_out import HeldOut
from ssokse.training.indexing import index_names
from ssokse.training.many_labels import (
    encoder_alone,
    fit_ranker,
    labelled_with_titles,
    tagging_rates,
    wants_shortlist,
)
from ssokse.training.optimiser import Optimiser
from ssokse.training.positives import with_background
from ssokse.training.priors import Priors
from ssokse.training.reference import with_reference
from ssokse.training.representation import Representation, represent
from ssokse.training.same_texts import corpus_digest
from ssokse.training.shift import with_corpus_precisions


def train(
    corpus: Corpus,
    settings: Settings,
    label_names: Mapping[str, str],
    teacher: Teacher | None = None,
    doubt_empty: bool = False,
) -> Model:
    """With no labelled document, the labels are known by their names alone.

    With `doubt_empty`, stop if `[]` seems to mean that a document is not labelled.
    """
    labels = LabelSet().extended(vectors.labels_in(corpus.labelled), label_names)
    trials = _Trials(labels, settings)
    represented = _represent(corpus, trials, teacher)
    corpus, space, _ = represented
    doubt_empty &= len(corpus.labelled) == corpus.documents
    if wants_shortlist(labels, corpus.labelled, settings):
        fit = _ranked(represented, labels, settings, doubt_empty)
    elif len(corpus.labelled):
        fit = _fit(*trials.first_fit(represented), doubt_empty)
    else:
        fit = _from_names(represented, labels, settings)
    familiar = settings.uses(Addition.FAMILIARITY)
    model = Model(
        settings=replace(settings, teacher=teacher.checkpoint.name if teacher else None),
        analyser=corpus.analyser,
        vocabulary=corpus.vocabulary,
        words=corpus.terms["word"].to_pylist(),
        labels=labels,
        names=fit.names,
        space=space,
        weights=fit.weights,
        ranker=fit.ranker,
        decisions=fit.decisions,
        familiarity=fit_familiarity(corpus, space, settings) if familiar else None,
        base_rates=fit.base_rates,
        training=Training(
            origin=Origin.TRAIN,
            documents=corpus.documents,
            labelled=fit.labelled_count,
            calibrated_on=fit.labelled_count,
            recipe=fit.recipe,
            held_out=quality(fit.held_out, fit.decisions),
            reference=tagging_rates(fit.held_out, fit.decisions, labels) if fit.ranker else {},
            corpora=(corpus_digest(corpus, space),),
        ),
        labelled=vectors.without_texts(fit.labelled),
    )
    return with_reference(with_corpus_precisions(model, fit.held_out, corpus), corpus)


def validate(
    corpus: Corpus,
    settings: Settings,
    label_names: Mapping[str, str],
    teacher: Teacher | None = None,
) -> Quality:
    """The out-of-fold quality that `train` would report, with no final fit."""
    labels = LabelSet().extended(vectors.labels_in(corpus.labelled), label_names)
    trials = _Trials(labels, settings)
    represented = _represent(corpus, trials, teacher)
    if wants_shortlist(labels, corpus.labelled, settings):
        held_out = _ranked(represented, labels, settings, doubt_empty=False).held_out
    else:
        _, held_out = search(*trials.first_fit(represented))
    if not (found := quality(held_out, fit_decisions(held_out))):
        raise DataError("too few documents are labelled to hold any out")
    return found


def usable(labelled: pa.Table, labels: LabelSet) -> pa.Table:
    """The labelled documents that there is something to learn from."""
    if not len(labelled):
        raise DataError(NO_LABELS)
    if not labels:
        raise DataError("the labelled documents name no label")
    if not len(with_terms := vectors.with_terms(labelled)):
        raise DataError("no labelled document holds a usable term; check --language and --min-df")
    return with_terms


class _Trials:
    """Cross-validates the first recipe on a representation, and remembers what it found."""

    def __init__(self, labels: LabelSet, settings: Settings) -> None:
        self.labels, self.settings = labels, settings
        self._fits: list[tuple[Representation, Optimiser, HeldOut]] = []

    def first_fit(self, represented: Representation) -> tuple[Optimiser, HeldOut]:
        for tried, optimiser, held_out in self._fits:
            if tried is represented:
                return optimiser, held_out
        corpus, space, names = represented
        labelled = with_background(usable(corpus.labelled, self.labels), self.labels, corpus)
        examples = Examples(labelled, self.labels, names, space)
        optimiser = Optimiser(examples, self.settings)
        held_out = out_of_fold(optimiser, first_recipe(examples, self.settings))
        self._fits.append((represented, optimiser, held_out))
        return optimiser, held_out

    def loss(self, represented: Representation) -> float | None:
        held_out = self.first_fit(represented)[1]
        return platt(held_out).loss if held_out.applies.any() else None


class _Fit(NamedTuple):
    labelled: pa.Table
    labelled_count: int  # Less any unlabelled documents that stand in for negatives.
    names: Names
    weights: Weights
    decisions: Decisions
    base_rates: Array
    recipe: Recipe
    held_out: HeldOut
    ranker: Ranker | None = None


def _represent(corpus: Corpus, trials: _Trials, teacher: Teacher | None) -> Representation:
    settings, labels = trials.settings, trials.labels
    if len(corpus.labelled) or not (
        labels and corpus.analyser and settings.uses(Addition.NAME_PRIOR)
    ):
        usable(corpus.labelled, labels)  # Refuse now what would be refused after the work.
    if wants_shortlist(labels, corpus.labelled, settings):
        # Pairs of words gave a ranker nothing on held-out documents, so only stems are used.
        return represent(corpus, labels, settings, teacher, lambda _: None)
    return represent(corpus, labels, settings, teacher, trials.loss)


def _ranked(
    represented: Representation, labels: LabelSet, settings: Settings, doubt_empty: bool
) -> _Fit:
    corpus, space, placed = represented
    names, weights = encoder_alone(space, settings.seed)
    examples = Examples(usable(labelled_with_titles(corpus), labels), labels, names, space)
    count = examples.count
    log.info("Indexing %s of %s", counted(len(labels), "label"), counted(count, "document"))
    words = corpus.terms["word"].to_pylist()
    index = index_names(
        labels, placed.axes, corpus.analyser, corpus.vocabulary, words, space, settings
    )
    ranker, base_rates, held_out = fit_ranker(examples, index, settings)
    assert held_out
    if doubt_empty:
        check_empty_lists(held_out)
    decisions, recipe = fit_decisions(held_out), _no_steps(settings)
    return _Fit(
        examples.table, count, names, weights, decisions, base_rates, recipe, held_out, ranker
    )


def _fit(optimiser: Optimiser, first: HeldOut, doubt_empty: bool) -> _Fit:
    examples, everything = optimiser.examples, np.arange(optimiser.examples.count)
    labels = counted(examples.label_count, "label")
    log.info("Learning %s from %s", labels, counted(examples.labelled_count, "document"))
    recipe, held_out = search(optimiser, first)
    if doubt_empty:
        check_empty_lists(held_out)
    decisions, base_rates = fit_decisions(held_out), examples.targets.base_rates(everything)
    weights = optimiser.fit(everything, recipe)
    count, names = examples.labelled_count, examples.names
    return _Fit(examples.table, count, names, weights, decisions, base_rates, recipe, held_out)


def _from_names(represented: Representation, labels: LabelSet, settings: Settings) -> _Fit:
    """The priors alone. Nothing tells how many labels apply, so a document gets its best."""
    corpus, space, names = represented
    if not (names.axes.any() or names.rows.nnz):
        raise DataError(
            "no document is labelled, and none has a word of any label's name; try --teacher auto"
        )
    several = settings.label_mode == "multiple" or len(labels) == 1
    mode = LabelMode.MULTIPLE if several else LabelMode.EXACTLY_ONE
    nothing = np.zeros((0, len(labels)), bool)
    held_out = HeldOut(mode, nothing.astype(np.float32), nothing, nothing, np.zeros(0, np.int8))
    decisions = fit_decisions(held_out)
    base_rates = np.full(len(labels), 1 / (len(labels) + 1), np.float32)
    weights = Priors(space, settings, labelled=False).first_weights(logit(base_rates))
    decisions, recipe = replace(decisions, floor=0.0), _no_steps(settings)
    return _Fit(corpus.labelled, 0, names, weights, decisions, base_rates, recipe, held_out)


def _no_steps(settings: Settings) -> Recipe:
    return Recipe(FIRST_LAMBDA3 if settings.lambda3 is None else settings.lambda3, steps=0)
