"""A trained model: everything that decides a score, and what an update continues from."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus.vectors import identities
from ssokse.errors import DataError
from ssokse.model.decisions import Decisions
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Training
from ssokse.model.interface import Interface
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
    interface: Interface = field(default_factory=Interface)

    def was_trained_on(self, documents: pa.Array | csr_array) -> Array:
        """Whether each is among the labelled documents. Format 1 did not record which they were."""
        assert self.labelled is not None
        return np.isin(identities(documents), self.labelled["identity"].drop_null().to_numpy())

    def text_analyser(self) -> Analyser:
        if self.analyser is None:
            raise DataError("this model was trained on count vectors, so it cannot read text")
        return self.analyser
