"""Models with very many labels, which rank a shortlist where others weigh every label.

Such a model keeps the semantic space and its first encoder. No label has weights of its own.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus, count_all
from ssokse.model.decisions import Decisions
from ssokse.model.folded import FoldedModel
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Reference
from ssokse.model.label_index import AXIS_SCALE, NameIndex
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.model.ranker import Ranker
from ssokse.model.space import Space
from ssokse.model.titles import titles_of
from ssokse.native.arrays import Array
from ssokse.options import Rule
from ssokse.settings import Addition, Settings
from ssokse.text.counter import TermCounter
from ssokse.training.calibration import fit_decisions, quality
from ssokse.training.examples import Examples
from ssokse.training.held_out import HeldOut
from ssokse.training.indexing import LIMITS, index_examples, index_names
from ssokse.training.label_mode import find_mode
from ssokse.training.ranking import fit_network

MANY_LABELS = 5000  # Up to here, scoring every label is quick enough, and misses none.
LEAST_DOCUMENTS = 1000  # Fewer give the ranker too few examples, and are soon learnt anyway.


class RankerFit(NamedTuple):
    ranker: Ranker
    base_rates: Array
    held_out: HeldOut | None  # None if the network was kept.


def wants_shortlist(labels: LabelSet, labelled: pa.Table, settings: Settings) -> bool:
    """A partly checked document says too little about its candidates to count."""
    if not settings.uses(Addition.SHORTLIST) or len(labels) <= MANY_LABELS:
        return False
    return bool(vectors.with_terms(labelled)["not_labels"].null_count >= LEAST_DOCUMENTS)


def labelled_with_titles(corpus: Corpus) -> pa.Table:
    """The corpus's labelled documents. Ready-made count vectors have no titles."""
    if not (corpus.analyser and corpus.has_texts):
        return corpus.labelled
    titles = titles_of(corpus.labelled["text"].combine_chunks())
    counts, _ = count_all(TermCounter(corpus.analyser, corpus.vocabulary), titles)
    return vectors.with_titles(corpus.labelled, counts)


def encoder_alone(space: Space, seed: int) -> tuple[Names, Weights]:
    """The names and the weights of no label."""
    encoder, nothing = space.first_encoder(seed), np.zeros((0, space.rank), np.float32)
    no_rows = csr_array((0, len(space.kinds)), dtype=np.float32)
    bias, gains = np.zeros(0, np.float32), np.zeros(2, np.float32)
    return Names(no_rows, nothing), Weights(encoder, encoder, nothing, no_rows, bias, gains)


def name_axes(model: Model) -> Array:
    """(labels, r), wherever the model keeps them."""
    return model.ranker.names.axes / np.float32(AXIS_SCALE) if model.ranker else model.names.axes


def with_name_axes(model: Model, axes: Array) -> Model:
    """After a change of labels or terms. Its examples are then to be indexed by `refit_ranker`."""
    assert model.ranker
    index = index_names(
        model.labels,
        axes,
        model.analyser,
        model.vocabulary,
        model.words,
        model.space,
        model.settings,
    )
    names, weights = encoder_alone(model.space, model.settings.seed)
    return replace(model, names=names, weights=weights, ranker=replace(model.ranker, names=index))


def fit_ranker(
    examples: Examples, names: NameIndex, settings: Settings, kept: Ranker | None = None
) -> RankerFit:
    """With the network of `kept`, or a new one."""
    embed = FoldedModel(examples.space, *encoder_alone(examples.space, settings.seed)).embed
    with ThreadPoolExecutor(1) as thread:  # The network learns on one core.
        index = thread.submit(
            index_examples, examples.rows, examples.targets.positive, names, embed
        )
        if kept:
            network, limits, held_out = kept.network, kept.limits, None
        else:
            (network, held_out), limits = fit_network(examples, names, embed, settings), LIMITS
            held_out = held_out if settings.folds else held_out.rows(np.zeros(0, np.int64))
    base_rates = examples.targets.base_rates(np.arange(examples.count))
    return RankerFit(Ranker(names, index.result(), limits, network), base_rates, held_out)


def refit_ranker(model: Model, recalibrate: bool) -> tuple[Model, HeldOut | None]:
    """Index the labelled documents again. Without `recalibrate`, the network and decisions stay."""
    assert model.ranker and model.labelled is not None
    examples = Examples(model.labelled, model.labels, model.names, model.space)
    same_mode = find_mode(examples, model.settings.label_mode) is model.decisions.mode
    kept = model.ranker if same_mode and not recalibrate else None
    ranker, base_rates, held_out = fit_ranker(examples, model.ranker.names, model.settings, kept)
    training, decisions = replace(model.training, labelled=examples.count), model.decisions
    if held_out:
        decisions = fit_decisions(held_out)
        training = replace(
            training,
            calibrated_on=examples.count,
            held_out=quality(held_out, decisions),
            reference=training.reference | tagging_rates(held_out, decisions, model.labels),
        )
    return replace(
        model, ranker=ranker, base_rates=base_rates, decisions=decisions, training=training
    ), held_out


def tagging_rates(held_out: HeldOut, decisions: Decisions, labels: LabelSet) -> Reference:
    """Of held-out documents, since one that is in the index would find its own labels there."""
    held_out = held_out.typical()
    if not len(held_out.logits):
        return Reference()
    probabilities = decisions.probabilities(held_out.logits, held_out.shortlist)
    chosen = decisions.choose(probabilities, Rule(), held_out.shortlist)
    frequencies = held_out.shortlist.totals(chosen) / len(chosen)
    return Reference(
        untagged_share=float(np.mean(~chosen.any(1))),
        label_frequencies=dict(zip(labels, frequencies.tolist(), strict=True)),
    )
