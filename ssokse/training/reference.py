"""Note how a model tags its own corpus, for later runs to be compared with."""

from dataclasses import replace

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.inference.scoring import Scorer
from ssokse.model.history import Reference
from ssokse.model.model import Model
from ssokse.text.terms import Kind
from ssokse.training.familiarity import FALSE_ALARMS

DOCUMENTS = 5000  # Gives any rate to within 1.4 points, nineteen times in twenty.


def with_reference(model: Model, corpus: Corpus) -> Model:
    table = corpus.sample[:DOCUMENTS]
    if len(table) < model.training.reference.get("documents", 0):
        return model  # A small update says less about the corpus than the reference it has.
    counts = vectors.counts_of(table, len(model.vocabulary))
    # A stem that only just made the vocabulary would be unknown had its document come later.
    least = model.settings.least_frequency(corpus.documents)
    marginal = counts @ ((corpus.frequencies <= least) & (model.space.kinds == Kind.STEM))
    unknown, words = table["unknown"].to_numpy().sum(), model.space.words_in(counts)
    reference = model.training.reference | Reference(
        documents=len(table),
        unknown_word_rate=float((unknown + marginal.sum()) / max(unknown + words, 1)),
    )
    if not model.ranker:  # A ranker has its rates of tagging from held-out documents.
        given, untagged = Scorer(model).tally(counts)
        reference |= Reference(
            untagged_share=untagged / max(len(table), 1),
            label_frequencies=dict(zip(model.labels, given / max(len(table), 1), strict=True)),
        )
    if model.familiarity:
        reference["unfamiliar_share"] = float(FALSE_ALARMS.sum())
    return replace(model, training=replace(model.training, reference=reference))
