"""Continue a model on more documents."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.special import logit

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import Source
from ssokse.inference.scoring import Scorer
from ssokse.model.folded import FoldedModel
from ssokse.model.forward import Names
from ssokse.model.history import Origin
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.model.shortlist import ALL_LABELS
from ssokse.native.sparse import padded
from ssokse.progress import counted, log
from ssokse.training.corrections import correct
from ssokse.training.empty_lists import check_empty_lists
from ssokse.training.familiarity import extend_familiarity
from ssokse.training.held_out import HeldOut
from ssokse.training.late_labels import checked_so_far
from ssokse.training.many_labels import labelled_with_titles, name_axes, with_name_axes
from ssokse.training.names import fit_names
from ssokse.training.positives import with_background
from ssokse.training.reference import with_reference
from ssokse.training.refit import refit
from ssokse.training.same_texts import corpus_digest, first_terms_of
from ssokse.training.space import extend_space

RECALIBRATE_AT = 1.25  # Growth in labelled documents that repays five more fits for thresholds.
DOUBTED = 1000  # New documents that are scored to see what their `[]` means.


def update(
    model: Model, corpus: Corpus, label_names: Mapping[str, str], doubt_empty: bool = False
) -> Model:
    """Continue on `corpus`, whose vocabulary starts with the model's.

    The old labelled documents are rehearsed beside the new, so no label is forgotten; the old
    unlabelled ones live on in the moments. If nothing is new, the result is `model` itself.
    With `doubt_empty`, stop if `[]` seems to mean that a document is not labelled.
    """
    assert model.labelled is not None
    labels = model.labels.extended(vectors.labels_in(corpus.labelled), label_names)
    gains_labels = len(labels) > len(model.labels)
    labelled, added, corrections = correct(
        checked_so_far(model.labelled, len(model.labels)) if gains_labels else model.labelled,
        vectors.with_terms(labelled_with_titles(corpus) if model.ranker else corpus.labelled),
        labels,
        first_terms_of(model.space),
        exclusive=model.settings.label_mode == "single",
    )
    digest, unlabelled = corpus_digest(corpus, model.space), corpus.documents - len(corpus.labelled)
    unseen = replace(corpus, labelled=added, documents=len(added) + unlabelled)
    if digest in model.training.corpora:
        unseen = replace(unseen, unlabelled=lambda: iter(()), documents=len(added))
    same_terms = len(corpus.vocabulary) == len(model.vocabulary)
    if not (unseen.documents or corrections) and same_terms and labels == model.labels:
        log.info("The model has learnt from all of this already")
        return model

    log.info("Continuing on %s", counted(unseen.documents, "new document"))
    if corrections:
        log.info("Correcting the labels of %s", counted(corrections, "document"))
    if not model.ranker:
        labelled = with_background(labelled, labels, corpus)
    new = _grown(model, unseen, labels, vectors.without_texts(labelled))
    if model.familiarity:  # Corrected texts too show what the model is wanted for.
        taught = replace(unseen, labelled=corpus.labelled)
        new = replace(new, familiarity=extend_familiarity(model.familiarity, taught, new.space))
    if doubt_empty and not (unlabelled or gains_labels):
        check_empty_lists(_scored(model, new, added[:DOUBTED]))
    training = replace(
        model.training,
        origin=Origin.UPDATE,
        documents=model.training.documents + unseen.documents,
        corpora=tuple(dict.fromkeys([*model.training.corpora, digest])),
    )
    new = replace(new, training=training)
    if len(labelled):
        evidence = training.labelled + len(added) + corrections
        drawn_by_lot = bool(np.any(vectors.sources(added) == Source.RANDOM))
        outgrown = evidence >= RECALIBRATE_AT * training.calibrated_on
        new = refit(new, recalibrate=outgrown or gains_labels or drawn_by_lot, corpus=corpus)
    return with_reference(new, corpus)


def _grown(model: Model, corpus: Corpus, labels: LabelSet, labelled: pa.Table) -> Model:
    """The same weights, with room for new labels and terms, in a space that knows `corpus`."""
    space = extend_space(model.space, corpus)
    weights, decisions, room = model.weights, model.decisions, (0, len(labels) - len(model.labels))
    base_rates = np.pad(model.base_rates, room, "median")
    thresholds = np.pad(decisions.thresholds, room, constant_values=decisions.shared)
    names = _keep_axes(fit_names(labels, corpus, space, model.settings), labels, model)
    grown = replace(
        model,
        vocabulary=corpus.vocabulary,
        words=model.words + corpus.terms["word"][len(model.words) :].to_pylist(),
        labels=labels,
        space=space,
        decisions=replace(decisions, thresholds=thresholds),
        base_rates=base_rates,
        labelled=labelled,
    )
    if model.ranker:
        return with_name_axes(grown, names.axes)
    weights = weights._replace(
        head=np.pad(weights.head, (room, (0, 0))),
        direct=padded(weights.direct, (len(labels), len(corpus.vocabulary))),
        bias=np.concatenate([weights.bias, logit(base_rates[len(weights.bias) :])]),
    )
    return replace(grown, names=names, weights=weights)


def _keep_axes(names: Names, labels: LabelSet, earlier: Model) -> Names:
    """An unchanged name keeps its axis, which came from more documents than an update brings."""
    axes = name_axes(earlier)
    for row, label in enumerate(earlier.labels):
        if earlier.labels.name_of(label) == labels.name_of(label) and axes[row].any():
            names.axes[row] = axes[row]
    return names


def _scored(earlier: Model, grown: Model, unseen: pa.Table) -> HeldOut:
    """By a model that has not learnt from these documents yet."""
    width = len(grown.vocabulary)
    counts, shortlist = vectors.counts_of(unseen, width), ALL_LABELS
    if earlier.ranker:  # Its index has no room for new terms until it is built again.
        known = slice(len(earlier.vocabulary))
        titles = vectors.titles_in(unseen, width)
        scores = Scorer(earlier).score(counts[:, known], titles=titles[:, known])
        shortlist, logits = scores.shortlist, scores.logits
    else:
        logits = FoldedModel(grown.space, grown.names, grown.weights).logits(
            grown.space.rows(counts)
        )
    targets, rows = Targets.of(unseen, grown.labels.ids), np.arange(len(unseen))
    return HeldOut.of(
        grown.decisions.mode, shortlist, logits, targets, rows, vectors.sources(unseen)
    )
