"""A trained model: everything that decides a score, and what an update continues from."""

from dataclasses import dataclass

import pyarrow as pa

from ssokse.errors import DataError
from ssokse.model.decisions import Decisions
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Training
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.native.arrays import Array
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser


@dataclass(frozen=True)
class Model:
    settings: Settings
    analyser: Analyser | None  # None: it was trained on ready-made count vectors.
    vocabulary: list[str]
    words: list[str]  # For each term, a word that stems to it, for people to read.
    labels: LabelSet
    names: Names
    space: Space
    weights: Weights
    decisions: Decisions
    base_rates: Array  # (labels,)
    training: Training
    labelled: pa.Table | None  # Their vectors, which updates rehearse. Scoring leaves it unread.

    def text_analyser(self) -> Analyser:
        if self.analyser is None:
            raise DataError("this model was trained on count vectors, so it cannot read text")
        return self.analyser
