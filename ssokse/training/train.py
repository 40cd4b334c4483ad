"""Train a model on a prepared corpus, or continue one on more documents."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus import vectors
from ssokse.corpus.corpus import NO_LABELS, Corpus
from ssokse.errors import DataError
from ssokse.inference.scoring import Scorer
from ssokse.model.decisions import fit_decisions
from ssokse.model.kernels import make_kernel
from ssokse.model.model import Model, Weights
from ssokse.native.arrays import Array, blocks
from ssokse.native.sparse import padded
from ssokse.options import Rule
from ssokse.progress import bar, counted, log
from ssokse.settings import Settings
from ssokse.training.cross_validation import Fit, Recipe, first_recipe, out_of_fold, search
from ssokse.training.examples import Examples
from ssokse.training.names import fit_names
from ssokse.training.network import Network
from ssokse.training.space import Space, extend_space, fit_space

RECALIBRATE_AT = 1.25  # Growth in labelled documents at which an update refits thresholds.


def train(corpus: Corpus, settings: Settings, label_names: Mapping[str, str]) -> Model:
    labels = sorted(vectors.labels_in(corpus.labelled) | set(label_names))
    labelled = _usable(corpus.labelled, labels)
    log.info("Learning the semantic space from %s", counted(corpus.documents, "document"))
    space = fit_space(corpus, settings)
    log.info(
        "Learning %s from %s", counted(len(labels), "label"), counted(len(labelled), "document")
    )
    examples = _examples(corpus, labelled, labels, label_names, space, settings)
    network = Network(examples, settings)
    recipe, held_out = search(examples, settings, _fitter(network))
    decisions = fit_decisions(held_out.logits, held_out.applies, held_out.checked)
    everything = np.arange(examples.count)
    model = Model(
        settings=settings,
        analyser=corpus.analyser,
        vocabulary=corpus.vocabulary,
        words=corpus.terms["word"].to_pylist(),
        labels=labels,
        label_names=dict(label_names),
        names=examples.names,
        space=space,
        weights=_fitter(network)(everything, recipe),
        decisions=decisions,
        base_rates=examples.targets.base_rates(everything),
        training={
            "documents": corpus.documents,
            "labelled": examples.count,
            "calibrated_on": examples.count,
            "recipe": asdict(recipe),
        },
        labelled=labelled,
    )
    return _with_reference(model, corpus)


def validate(corpus: Corpus, settings: Settings, label_names: Mapping[str, str]) -> float:
    """Out-of-fold micro average precision, with no final fit."""
    labels = sorted(vectors.labels_in(corpus.labelled) | set(label_names))
    labelled, space = _usable(corpus.labelled, labels), fit_space(corpus, settings)
    examples = _examples(corpus, labelled, labels, label_names, space, settings)
    _, held_out = search(examples, settings, _fitter(Network(examples, settings)))
    applies, logits = held_out.applies[held_out.checked], held_out.logits[held_out.checked]
    if not applies.any():
        raise DataError("too few documents are labelled to hold any out")
    from sklearn.metrics import average_precision_score  # Slow to import, and only needed here.

    return float(average_precision_score(applies, logits))


def update(model: Model, corpus: Corpus, label_names: Mapping[str, str]) -> Model:
    """Continue on `corpus`, whose vocabulary starts with the model's.

    The old labelled documents are rehearsed beside the new, so no label is forgotten; the old
    unlabelled ones live on in the moments. A text labelled again in full takes its new labels.
    """
    assert model.labelled is not None
    settings, label_names = model.settings, model.label_names | dict(label_names)
    seen = vectors.labels_in(corpus.labelled) | set(label_names)
    labels = model.labels + sorted(seen - set(model.labels))
    checked_whole = corpus.labelled.filter(corpus.labelled["not_labels"].is_null())
    replaced = pc.is_in(model.labelled["key"], checked_whole["key"])
    labelled = vectors.in_order([model.labelled.filter(pc.invert(replaced)), corpus.labelled])
    labelled = _usable(labelled, labels)
    log.info("Continuing on %s", counted(corpus.documents, "document"))
    space = extend_space(model.space, corpus, settings)
    examples = _examples(corpus, labelled, labels, label_names, space, settings, model)
    network, everything = Network(examples, settings), np.arange(examples.count)

    recipe = Recipe(**model.training["recipe"])
    recipe = replace(recipe, steps=max(recipe.steps, first_recipe(examples, settings).steps))
    training = model.training | {
        "documents": model.training["documents"] + corpus.documents,
        "labelled": examples.count,
        "recipe": asdict(recipe),
    }
    if examples.count >= RECALIBRATE_AT * model.training["calibrated_on"]:
        held_out = out_of_fold(examples, settings, _fitter(network), recipe)
        decisions = fit_decisions(held_out.logits, held_out.applies, held_out.checked)
        training["calibrated_on"] = examples.count
    else:
        decisions, new = model.decisions, (0, len(labels) - len(model.labels))
        thresholds = np.pad(decisions.thresholds, new, constant_values=decisions.shared)
        decisions = replace(decisions, thresholds=thresholds)

    base_rates = examples.targets.base_rates(everything)
    start = _grown(model.weights, base_rates, len(corpus.vocabulary))
    model = replace(
        model,
        vocabulary=corpus.vocabulary,
        words=model.words + corpus.terms["word"][len(model.words) :].to_pylist(),
        labels=labels,
        label_names=label_names,
        names=examples.names,
        space=space,
        weights=_fitter(network, start)(everything, recipe),
        decisions=decisions,
        base_rates=base_rates,
        training=training,
        labelled=labelled,
    )
    return _with_reference(model, corpus)


def _usable(labelled: pa.Table, labels: Sequence[str]) -> pa.Table:
    if not len(labelled):
        raise DataError(NO_LABELS)
    if not labels:
        raise DataError("the labelled documents name no label")
    if not len(usable := vectors.with_terms(labelled)):
        raise DataError("no labelled document holds a usable term; check --language and --min-df")
    return usable


def _examples(
    corpus: Corpus,
    labelled: pa.Table,
    labels: Sequence[str],
    label_names: Mapping[str, str],
    space: Space,
    settings: Settings,
    earlier: Model | None = None,
) -> Examples:
    kernel = make_kernel(settings, space.budget)
    texts = [label_names.get(label, label) for label in labels]
    names = fit_names(texts, corpus, space, kernel, settings)
    if earlier:  # Its axes came from more documents than an update brings.
        for row, label in enumerate(earlier.labels):
            if (
                earlier.label_names.get(label, label) == texts[row]
                and earlier.names.axes[row].any()
            ):
                names.axes[row] = earlier.names.axes[row]
    return Examples(labelled, labels, names, space, kernel, settings.uses("direct-path"))


def _fitter(network: Network, start: Weights | None = None) -> Fit:
    def fit(rows: Array, recipe: Recipe) -> Weights:
        with bar("Fitting", total=recipe.steps, unit=" steps") as shown:
            return network.fit(rows, recipe.lambda3, recipe.steps, start, shown.update)

    return fit


def _grown(weights: Weights, base_rates: Array, terms: int) -> Weights:
    """The same weights, with room for new labels and terms."""
    new = base_rates[len(weights.bias) :]
    return replace(
        weights,
        head=np.pad(weights.head, ((0, len(new)), (0, 0))),
        direct=padded(weights.direct, (len(base_rates), terms)),
        bias=np.concatenate([weights.bias, np.log(new / (1 - new))]),
    )


def _with_reference(model: Model, corpus: Corpus) -> Model:
    """Note how the model tags its own corpus, for later runs to be compared with."""
    table = corpus.sample[:5000]
    counts = vectors.counts_of(table, len(model.vocabulary))
    scorer, given, bare = Scorer(model), np.zeros(len(model.labels)), 0
    for part in blocks(len(table), scorer.block_size):
        chosen = model.decisions.choose(scorer.score(counts[part]).probabilities, Rule())
        given += chosen.sum(0)
        bare += int((~chosen.any(1)).sum())
    # A term that only just made the vocabulary would be unknown had its document come later.
    least = model.settings.least_frequency(corpus.documents)
    marginal = counts.data[corpus.frequencies[counts.indices] <= least].sum()
    unknown = table["unknown"].to_numpy().sum()
    reference: dict[str, Any] = {
        "documents": len(table),
        "unknown_word_rate": float((unknown + marginal) / max(unknown + counts.data.sum(), 1)),
        "untagged_share": bare / max(len(table), 1),
        "label_frequencies": dict(zip(model.labels, given / max(len(table), 1), strict=True)),
    }
    # A small update says less about the corpus than the reference that it would replace.
    if len(table) < model.training.get("reference", reference)["documents"]:
        return model
    return replace(model, training=model.training | {"reference": reference})
