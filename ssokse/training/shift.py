"""Carry held-out precision over to a corpus that is easier than its labelled documents.

Each round of `select` fills the gaps between the labelled documents, so one that is held out
leaves a gap, and scores lower than a new document would, even if it was drawn at random. This is
covariate shift: a score is still right as often. So that rate comes from the held-out documents,
picks included, and how common each score is comes from the unlabelled ones.
"""

from dataclasses import replace

import numpy as np

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.corpus.vectors import Source
from ssokse.inference.scoring import Scorer
from ssokse.model.model import Model
from ssokse.training.calibration import Histogram, log_odds, precision_bounds
from ssokse.training.held_out import HELD_OUT_CELLS, HeldOut

LEAST_UNLABELLED, MOST_UNLABELLED = 200, 5000


def with_corpus_precisions(model: Model, held_out: HeldOut, corpus: Corpus) -> Model:
    """The model as it is, unless it learnt from picks and the corpus has unlabelled documents."""
    from scipy.optimize import isotonic_regression

    unlabelled = corpus.sample.filter(corpus.sample["labels"].is_null())
    typical = held_out.typical()
    has_picks = np.any(held_out.sources == Source.PICKED)
    if not has_picks or typical.has_background or len(unlabelled) < LEAST_UNLABELLED:
        return model

    fair = held_out.rows(np.isin(held_out.sources, [Source.PICKED, *np.unique(typical.sources)]))
    odds = log_odds(model.decisions.probabilities(fair.logits, fair.shortlist), fair.mode)
    seen = Histogram.of(odds[fair.checked], fair.applies[fair.checked])
    rates = isotonic_regression(seen.positives / seen.totals, weights=seen.totals).x

    most = min(MOST_UNLABELLED, HELD_OUT_CELLS // model.places)
    counts = vectors.counts_of(unlabelled[:most], len(model.vocabulary))
    scorer = Scorer(model)
    titles = scorer.titles(unlabelled["text"][:most].combine_chunks()) if corpus.has_texts else None
    scores = scorer.score(counts, unlabelled["unknown"][:most].to_numpy(), titles)
    odds = log_odds(scores.probabilities, fair.mode).ravel()
    given, right, _ = Histogram.of(odds, np.interp(odds, seen.centres, rates)).above_cuts()

    evidence = seen.above_cuts()[0] / fair.copies
    precisions = precision_bounds(right / np.maximum(given, 1) * evidence, evidence)
    return replace(model, decisions=replace(model.decisions, precisions=precisions))
