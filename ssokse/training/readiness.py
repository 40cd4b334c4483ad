"""Whether a trained model is fit for use, and which of its labels are not yet."""

import numpy as np

from ssokse.corpus.targets import Targets
from ssokse.model.history import Quality
from ssokse.model.model import Model

FEW_EXAMPLES = 5  # With fewer, some folds have none to hold out.
# Models of shuffled labels land a little to either side of chance, so one must clear it by this
# share of chance x (1 - chance). From fewer documents than MARGIN_FROM, a real model may not.
MARGIN, MARGIN_FROM = 0.25, 50


def beats_chance(quality: Quality | None) -> bool:
    """Whether held-out documents were ranked better than base rates would, or none were held."""
    if quality is None:
        return True
    margin = 0.0
    if quality.documents >= MARGIN_FROM:
        margin = MARGIN * quality.chance * (1 - quality.chance)
    return quality.average_precision > quality.chance + margin


def scarce_labels(model: Model) -> dict[str, int]:
    """The labels that have too few examples, and how many each has, fewest first."""
    assert model.labelled is not None
    examples = Targets.of(model.labelled, model.labels.ids).positive.sum(0)
    order = np.argsort(examples, kind="stable")
    return {model.labels.ids[n]: int(examples[n]) for n in order if examples[n] < FEW_EXAMPLES}
