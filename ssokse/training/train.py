"""Train a model on a prepared corpus."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ssokse.corpus import vectors
from ssokse.corpus.corpus import NO_LABELS, Corpus
from ssokse.errors import DataError
from ssokse.model.history import Origin, Quality, Training
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.progress import counted, log
from ssokse.settings import Settings
from ssokse.training.calibration import fit_decisions, quality
from ssokse.training.cross_validation import search
from ssokse.training.empty_lists import check_empty_lists
from ssokse.training.examples import Examples
from ssokse.training.names import fit_names
from ssokse.training.optimiser import Optimiser
from ssokse.training.positives import with_background
from ssokse.training.reference import with_reference
from ssokse.training.space import fit_space


def train(
    corpus: Corpus, settings: Settings, label_names: Mapping[str, str], doubt_empty: bool = False
) -> Model:
    """With `doubt_empty`, stop if `[]` seems to mean that a document is not labelled."""
    examples = _examples(corpus, settings, label_names)
    labels = counted(examples.label_count, "label")
    log.info("Learning %s from %s", labels, counted(examples.labelled_count, "document"))
    optimiser, everything = Optimiser(examples, settings), np.arange(examples.count)
    recipe, held_out = search(optimiser)
    if doubt_empty and len(corpus.labelled) == corpus.documents:
        check_empty_lists(held_out)
    decisions = fit_decisions(held_out)
    model = Model(
        settings=settings,
        analyser=corpus.analyser,
        vocabulary=corpus.vocabulary,
        words=corpus.terms["word"].to_pylist(),
        labels=examples.labels,
        names=examples.names,
        space=examples.space,
        weights=optimiser.fit(everything, recipe),
        decisions=decisions,
        base_rates=examples.targets.base_rates(everything),
        training=Training(
            origin=Origin.TRAIN,
            documents=corpus.documents,
            labelled=examples.labelled_count,
            calibrated_on=examples.labelled_count,
            recipe=recipe,
            held_out=quality(held_out, decisions),
            reference={},
        ),
        labelled=vectors.without_texts(examples.table),
    )
    return with_reference(model, corpus)


def validate(corpus: Corpus, settings: Settings, label_names: Mapping[str, str]) -> Quality:
    """The out-of-fold quality that `train` would report, with no final fit."""
    _, held_out = search(Optimiser(_examples(corpus, settings, label_names), settings))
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


def _examples(corpus: Corpus, settings: Settings, label_names: Mapping[str, str]) -> Examples:
    labels = LabelSet().extended(vectors.labels_in(corpus.labelled), label_names)
    labelled = with_background(usable(corpus.labelled, labels), labels, corpus)
    log.info("Learning the semantic space from %s", counted(corpus.documents, "document"))
    space = fit_space(corpus, settings)
    return Examples(labelled, labels, fit_names(labels, corpus, space, settings), space)
