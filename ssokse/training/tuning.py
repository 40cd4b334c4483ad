"""The paper's random search, on an 80/20 split of the labelled documents."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from scipy.stats import loguniform
from sklearn.model_selection import ParameterSampler

from ssokse.corpus.corpus import Corpus
from ssokse.errors import DataError
from ssokse.settings import FIRST_LAMBDA3, KERNELS, MAX_BUDGET, MAX_RANK, Settings
from ssokse.teacher.teacher import Teacher
from ssokse.training.train import validate

# How many times smaller or larger than the untuned value a draw may be. Sizes cost time, so they
# move least; the loss is least sensitive to alpha.
SPANS = {
    "budget": 2.5,
    "rank": 2.5,
    "alpha": 30,
    "beta": 3,
    "lambda1": 10,
    "lambda2": 10,
    "lambda3": 10,
}
_LARGEST = {"budget": MAX_BUDGET, "rank": MAX_RANK}


class Trial(NamedTuple):
    average_precision: float
    settings: dict[str, Any]


def search(
    corpus: Corpus,
    start: Settings,
    label_names: Mapping[str, str],
    count: int,
    teacher: Teacher | None,
) -> Iterator[Trial]:
    """The first trial is `start` itself, so the best is never worse than not tuning."""

    def trial(changes: dict[str, Any]) -> Trial:
        settings = replace(start, folds=1, **changes)
        return Trial(validate(corpus, settings, label_names, teacher).average_precision, changes)

    untuned = {name: getattr(start, name) for name in ("kernel", *SPANS)}
    yield trial(untuned)
    centres = untuned | {"lambda3": start.lambda3 or FIRST_LAMBDA3}
    factors = {name: loguniform(1 / span, span) for name, span in SPANS.items()}
    for draw in ParameterSampler(factors | {"kernel": KERNELS}, count - 1, random_state=start.seed):
        changes = {"kernel": draw["kernel"]}
        changes |= {name: _rounded(name, centres[name] * draw[name]) for name in SPANS}
        try:
            yield trial(changes)
        except DataError:  # It diverged.
            yield Trial(0.0, changes)


def _rounded(name: str, value: float) -> float:
    return min(math.ceil(value), _LARGEST[name]) if name in _LARGEST else float(f"{value:.3g}")
