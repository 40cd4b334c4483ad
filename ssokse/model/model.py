"""A trained model: everything that decides a score, and what an update continues from."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus.vectors import identities, keys
from ssokse.errors import DataError
from ssokse.model.decisions import Decisions
from ssokse.model.familiarity import Familiarity
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Training
from ssokse.model.interface import Interface
from ssokse.model.labels import LabelSet
from ssokse.model.ranker import Ranker
from ssokse.model.space import Space
from ssokse.native.arrays import Array
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCounter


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
    familiarity: Familiarity | None  # None: every document is taken to be familiar.
    base_rates: Array  # (labels,)
    training: Training
    labelled: pa.Table | None  # Their vectors, which updates rehearse. Scoring leaves it unread.
    interface: Interface = field(default_factory=Interface)
    # With very many labels it gives the scores, and `names` and `weights` are of no label.
    ranker: Ranker | None = None

    @property
    def places(self) -> int:
        """How many labels are scored for a document."""
        return min(self.ranker.limits.places, len(self.labels)) if self.ranker else len(self.labels)

    def was_trained_on(self, documents: pa.Array | csr_array) -> Array:
        """Whether each is among the labelled documents."""
        assert self.labelled is not None
        stored = self.labelled["identity"]
        found = np.isin(identities(documents), stored.drop_null().to_numpy())
        if stored.null_count:
            found |= self._matches_by_counts(documents, self.labelled.filter(stored.is_null()))
        return found

    def _matches_by_counts(self, documents: pa.Array | csr_array, rows: pa.Table) -> Array:
        """Rows of format 1 are known only by their term counts and their number of other words."""
        if isinstance(documents, csr_array):
            counts, unknown = documents, np.zeros(documents.shape[0], np.int32)
        else:
            counts, unknown = TermCounter(self.text_analyser(), self.vocabulary).count(documents)
        stored = set(zip(rows["key"].to_pylist(), rows["unknown"].to_pylist(), strict=True))
        given = zip(keys(counts, self.settings.seed).tolist(), unknown.tolist(), strict=True)
        return np.array([each in stored for each in given], bool)

    def text_analyser(self) -> Analyser:
        if self.analyser is None:
            raise DataError("this model was trained on count vectors, so it cannot read text")
        return self.analyser
