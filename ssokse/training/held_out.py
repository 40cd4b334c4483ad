"""Scores of labelled documents from weights that have not seen them."""

from dataclasses import dataclass, replace

import numpy as np

from ssokse.corpus.vectors import Source
from ssokse.model.decisions import LabelMode
from ssokse.native.arrays import Array


@dataclass(frozen=True)
class HeldOut:
    mode: LabelMode
    logits: Array  # (documents, labels), as are the next two.
    applies: Array
    checked: Array
    sources: Array  # (documents,): each one's `Source`.
    copies: float = 1.0  # Documents for each distinct one. Copies are no further evidence.

    def rows(self, kept: Array) -> "HeldOut":
        return replace(
            self,
            logits=self.logits[kept],
            applies=self.applies[kept],
            checked=self.checked[kept],
            sources=self.sources[kept],
        )

    @property
    def has_background(self) -> bool:
        return bool(np.any(self.sources == Source.BACKGROUND))
