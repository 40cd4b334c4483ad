"""A trained model: everything that decides a score, and what an update continues from."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.errors import DataError
from ssokse.model.decisions import Decisions
from ssokse.native.arrays import Array
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.training.names import Names
from ssokse.training.space import Space

DIRECT_SCALE = 1.3  # Of the direct path against the semantic one, under one penalty.


@dataclass(frozen=True)
class Weights:
    encoder: Array  # (m, r)
    decoder: Array  # (m, r)
    head: Array  # (labels, r)
    direct: csr_array  # (labels, terms)
    bias: Array  # (labels,)
    gains: Array  # (2,): on the semantic and the term cosine with a label's name


@dataclass(frozen=True)
class Model:
    settings: Settings
    analyser: Analyser | None  # None: it was trained on ready-made count vectors.
    vocabulary: list[str]
    words: list[str]  # For each term, a word that stems to it, for people to read.
    labels: list[str]
    label_names: dict[str, str]
    names: Names
    space: Space
    weights: Weights
    decisions: Decisions
    base_rates: Array  # (labels,)
    training: dict[str, Any]  # What was chosen and measured, for updates and drift warnings.
    labelled: pa.Table | None  # Their vectors, which updates rehearse. Scoring leaves it unread.

    def reader(self) -> Analyser:
        if self.analyser is None:
            raise DataError("this model was trained on count vectors, so it cannot read text")
        return self.analyser
