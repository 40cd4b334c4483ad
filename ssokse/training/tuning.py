"""The paper's random search, on an 80/20 split of the labelled documents."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ssokse.corpus.corpus import Corpus
from ssokse.errors import DataError
from ssokse.settings import KERNELS, Settings
from ssokse.training.train import validate

SEARCHED = ("kernel", "budget", "rank", "alpha", "beta", "lambda1", "lambda2", "lambda3")


class Trial(NamedTuple):
    average_precision: float
    settings: dict[str, Any]


def search(
    corpus: Corpus, start: Settings, label_names: Mapping[str, str], count: int
) -> Iterator[Trial]:
    """The first trial is `start` itself, so the best is never worse than not tuning."""
    random = np.random.default_rng(start.seed)

    def around(value: float, factor: float) -> float:
        return float(f"{value * math.exp(random.uniform(-1, 1) * math.log(factor)):.3g}")

    settings = start
    for _ in range(count):
        try:
            score = validate(corpus, replace(settings, folds=1), label_names)
        except DataError:
            if settings is start:
                raise
            score = 0.0  # It diverged.
        yield Trial(score, {name: getattr(settings, name) for name in SEARCHED})
        settings = replace(
            start,
            kernel=KERNELS[random.integers(len(KERNELS))],
            budget=min(math.ceil(around(start.budget, 2.5)), 10_000),
            rank=min(math.ceil(around(start.rank, 2.5)), 2000),
            alpha=around(start.alpha, 30),
            beta=around(start.beta, 3),
            lambda1=around(start.lambda1, 10),
            lambda2=around(start.lambda2, 10),
            lambda3=around(start.lambda3 or 0.25, 10),
        )
