"""Fit the test for unfamiliar documents, by leaving each sampled document out of the counts."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ssokse.corpus.corpus import Corpus
from ssokse.corpus.vectors import counts_of
from ssokse.model.familiarity import Familiarity
from ssokse.model.space import Space
from ssokse.model.weighting import inverse_frequency
from ssokse.native.arrays import Array
from ssokse.settings import Settings
from ssokse.text.terms import Kind

# Chosen on held-out training documents, against those of other corpora.
# The shares of the corpus's own that the two measures flag. Most go to the one that tells more:
FALSE_ALARMS = np.array([0.0105, 0.0035])  # coverage,
MOST_WORDS = 5000  # or typicality, once a corpus has this many stems and so knows a stranger's.
KNOWN_FROM = 3  # Documents in which a word is half known,
TYPICAL_FROM = 0.2  # and the share of all in which it is half typical.
# Of the median document's measure. In a corpus of templates, one new word would be under any cut.
HIGHEST_CUT = 0.7
IMAGINED_WORDS = 2.0
USUAL_FADING = 0.05  # Of the scores of a document with more unknown words than three in four have.
LEAST_PATIENCE = 2.0  # So that one misspelling in a short text changes little.
NEW_FALSE_ALARMS = np.array([0.05, 0.05])  # Among the labelled documents of an update.


def fit_familiarity(corpus: Corpus, space: Space, settings: Settings) -> Familiarity:
    topicality = space.term_weights / inverse_frequency(corpus.frequencies, corpus.documents)
    unset = np.zeros(0)
    fitted = Familiarity(unset, unset, unset, 0.0, corpus.frequencies, topicality, corpus.documents)
    fitted = _with_worth(fitted, corpus, space)
    usual = (
        fitted.frequencies @ fitted.worth[:, 0] / max(fitted.frequencies @ fitted.worth[:, 2], 1)
    )
    # The imagined words are usual ones for coverage, and for typicality they are worth nothing.
    fitted = replace(fitted, prior=IMAGINED_WORDS * np.array([[1, 1], [usual, 0]]))

    measures, unknown = _left_out(fitted, corpus.sample, settings.least_frequency(corpus.documents))
    share = max(float(np.quantile(unknown, 0.75)), 1e-6)
    patience = max(np.log(USUAL_FADING) / np.log(share), LEAST_PATIENCE)
    alarms = FALSE_ALARMS if fitted.worth[:, 2].sum() < MOST_WORDS else FALSE_ALARMS[::-1]
    cuts = np.minimum(_cuts(measures, alarms), HIGHEST_CUT * np.median(measures, 0))
    return replace(fitted, cuts=cuts, patience=float(patience))


def extend_familiarity(known: Familiarity, corpus: Corpus, space: Space) -> Familiarity:
    """Count the new documents too. What they were labelled for is no longer strange."""
    new = (0, len(corpus.vocabulary) - len(known.frequencies))
    grown = replace(
        known,
        frequencies=np.pad(known.frequencies, new) + corpus.frequencies,
        topicality=np.pad(known.topicality, new, constant_values=np.median(known.topicality)),
        documents=known.documents + corpus.documents,
    )
    grown = _with_worth(grown, corpus, space)
    cuts = _cuts(_left_out(grown, corpus.labelled, 1)[0], NEW_FALSE_ALARMS, otherwise=np.inf)
    return replace(grown, cuts=np.minimum(known.cuts, cuts))


def _with_worth(familiarity: Familiarity, corpus: Corpus, space: Space) -> Familiarity:
    is_word = (space.kinds == Kind.STEM) & np.array(
        [term not in "?!" for term in corpus.vocabulary]
    )
    return replace(familiarity, worth=_worth(familiarity, familiarity.frequencies, is_word))


def _worth(familiarity: Familiarity, frequencies: Array, is_word: Array) -> Array:
    coverage = frequencies / (frequencies + KNOWN_FROM)
    common = frequencies / (frequencies + KNOWN_FROM + TYPICAL_FROM * familiarity.documents)
    worth = np.column_stack([coverage, common * familiarity.topicality**3, np.ones(len(is_word))])
    return np.asarray(worth * is_word[:, None], np.float32)


def _left_out(familiarity: Familiarity, documents: pa.Table, least: int) -> tuple[Array, Array]:
    """How documents of the corpus would measure, had each not been in it."""
    is_word, others = familiarity.worth[:, 2] > 0, np.maximum(familiarity.frequencies - 1, 0)
    lost = is_word & (others < least)
    counts = counts_of(documents, len(others))
    unknown = documents["unknown"].to_numpy() + counts @ lost
    without = replace(familiarity, worth=_worth(familiarity, others, is_word & ~lost))
    return without.measure(counts, unknown)


def _cuts(measures: Array, shares: Array, otherwise: float = 0.0) -> Array:
    """Conformal: a new document like these falls under a cut with a chance of at most its share."""
    ranks = (shares * (len(measures) + 1)).astype(int)
    found = [np.sort(measures[:, n])[r - 1] if r else otherwise for n, r in enumerate(ranks)]
    return np.asarray(np.array(found) * (1 - 1e-5))  # Rounding must not part it from its equals.
