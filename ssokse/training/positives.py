"""Learn from positive examples alone: positive-unlabelled learning.

Unlabelled documents, the background, stand in for negatives. That ranks documents rightly, but
the odds are those of being an example, not of having the label. So the label's share of the
background is estimated, and its threshold is set to tag that share.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.corpus.targets import Targets
from ssokse.corpus.vectors import Source
from ssokse.errors import DataError
from ssokse.model.decisions import CUTS, Decisions
from ssokse.model.history import Quality
from ssokse.model.labels import LabelSet
from ssokse.native.arrays import Array
from ssokse.progress import counted, log
from ssokse.training.held_out import HeldOut

BACKGROUND = 3000  # Documents, at least. A label on 1% of them then shows thirty times.
USUAL_SLOPE = 1.5  # The penalty flattens logits. This is about the median of fitted slopes.
# These two were chosen on the training documents of 29 labels in four corpora.
RECALLS = 0.1, 0.5  # A higher cut has too few examples above it, and a lower one many negatives.
OVERLAP_POWER = 1.5
LEAST_SEPARATION = 0.1  # A label that was not learnt at all still needs a threshold,
LARGEST_SHARE = 0.95  # and a background with no negative at all could have taught nothing.


def with_background(labelled: pa.Table, labels: LabelSet, corpus: Corpus) -> pa.Table:
    """The labelled documents, with unlabelled ones as negatives if the corpus gave no others.

    The few negatives of a review sheet do not take their place.
    """
    sources = vectors.sources(labelled)
    if np.any(sources == Source.BACKGROUND):
        return labelled
    given = np.flatnonzero(sources == Source.CORPUS)
    targets = Targets.of(labelled, labels.ids)
    examples = targets.positive[given].sum(0)
    if not examples.any() or (targets.times_checked(given) > examples)[examples > 0].any():
        return labelled

    shown = [labels.ids[column] for column in np.flatnonzero(examples)]
    # From the random sample, since only its rows have word pairs as the examples do.
    pool = corpus.sample.filter(corpus.sample["labels"].is_null())
    background = pool[: max(BACKGROUND, len(labelled))]
    if not len(background):
        if len(given) < len(labelled):
            return labelled
        raise DataError(
            f"every document is an example of {', '.join(map(repr, shown[:5]))}, so there is "
            "only one class to learn; add unlabelled documents, or label some [] to say that no "
            "label applies"
        )
    unlabelled = counted(len(background), "unlabelled document")
    log.info("Every example is positive, so learning against %s", unlabelled)
    said = {"labels": [], "not_labels": shown, "source": int(Source.BACKGROUND)}
    for name, value in said.items():
        column = pa.repeat(pa.scalar(value, vectors.SCHEMA.field(name).type), len(background))
        background = background.set_column(vectors.SCHEMA.get_field_index(name), name, column)
    return vectors.in_order([labelled, background])


def decide_by_share(held_out: HeldOut) -> Decisions:
    """No precision can be promised, since no document is known to lack the label."""
    found = _estimates(held_out)
    slope, intercept = 1.0, 0.0
    if found:
        slope, intercept = np.mean([(each.slope, each.intercept) for each in found], 0).tolist()
    thresholds = np.full(held_out.logits.shape[1], 0.5, np.float32)
    for each in found:
        thresholds[each.label] = expit(slope * each.cut + intercept)
    return Decisions(
        mode=held_out.mode,
        slope=slope,
        intercept=intercept,
        shared=0.5,
        thresholds=thresholds,
        floor=1.0,
        precisions=np.zeros(len(CUTS)),
    )


def estimated_quality(held_out: HeldOut) -> Quality | None:
    """The mean over labels of what the examples imply, if the estimated shares are right."""
    if not (found := _estimates(held_out)):
        return None
    precisions = [
        np.minimum(each.share / _pass_ratios(each.examples, each.pool), 1) for each in found
    ]
    return Quality(
        documents=int(np.sum(held_out.sources != Source.BACKGROUND)),
        average_precision=float(np.mean([each.mean() for each in precisions])),
        # Where as many are tagged as have the label, precision equals recall, and so F1.
        f1=float(np.mean([np.mean(each.examples >= each.cut) for each in found])),
        chance=float(np.mean([each.share for each in found])),
    )


class _Estimate(NamedTuple):
    label: int
    examples: Array  # Their logits,
    pool: Array  # and the background's.
    slope: float  # Of the curve from a logit to the probability that the label applies.
    intercept: float
    share: float

    @property
    def cut(self) -> float:
        return float(np.quantile(self.pool, 1 - self.share))


def _estimates(held_out: HeldOut) -> list[_Estimate]:
    in_background = held_out.sources == Source.BACKGROUND
    typical = held_out.applies & (held_out.sources != Source.PICKED)[:, None]
    found = []
    for label in np.flatnonzero(typical.any(0)).tolist():
        logits = held_out.logits[:, label].astype(np.float64)
        found.append(_estimate(label, logits[typical[:, label]], logits[in_background]))
    return found


def _estimate(label: int, examples: Array, pool: Array) -> _Estimate:
    """The share, and then the curve's slope by maximum likelihood for presence-only data.

    Where the label's probability is p and its share s, an example is p / s times as dense as the
    background. The likelihood is too flat to tell the share too.
    """
    from scipy.optimize import brentq, minimize_scalar

    share = _share(examples, pool)

    def intercept(slope: float) -> float:
        return float(brentq(lambda each: expit(slope * pool + each).mean() - share, -500, 500))

    def loss(slope: float) -> float:
        scale, level = len(examples) / len(pool) / share, intercept(slope)
        own, others = (scale * expit(slope * each + level) for each in (examples, pool))
        likelihood = np.log(own / (1 + own) + 1e-300).sum() - np.log1p(others).sum()
        return float((slope - USUAL_SLOPE) ** 2 / 2 - likelihood)

    slope = float(minimize_scalar(loss, bounds=(0.5, 4), method="bounded").x)
    return _Estimate(label, examples, pool, slope, intercept(slope), share)


def _share(examples: Array, pool: Array) -> float:
    """If a share s of the pool is like the examples, s x recall of it passes a high cut.

    Negatives pass too, so that runs high, and the more so the less the scores tell them apart.
    Gini's coefficient against the pool's negatives alone measures that.
    """
    first, last = (int(recall * len(examples)) for recall in RECALLS)
    ratios = _pass_ratios(examples, pool)[first : last + 1]
    most = min(np.exp(np.log(ratios).mean()), LARGEST_SHARE)
    auc = np.searchsorted(np.sort(pool), examples).mean() / len(pool)
    separation = np.clip((2 * auc - 1) / (1 - most), LEAST_SEPARATION, 1)
    return float(most * separation**OVERLAP_POWER)


def _pass_ratios(examples: Array, pool: Array) -> Array:
    """At each example's score, highest first: the share of the pool that passes, over recall."""
    passed = len(pool) - np.searchsorted(np.sort(pool), np.sort(examples)[::-1])
    recall = np.arange(1, len(examples) + 1) / len(examples)
    return np.asarray(np.maximum(passed, 0.5) / len(pool) / recall)
