"""The kinds of term that a vocabulary holds. A term's spelling tells its kind.

    parcel       a stem of the corpus
    _why         a small word, which is a stopword with a mark
    _the parcel  two adjacent words. ^ stands for the start of the text
    ~<par        a sub-word: a run of a word's letters, with < and > for its ends
    #▁par        a piece of the teacher's, with ▁ for the start of a word. Only words whose stem
                 the corpus lacks are cut into pieces

No word starts with one of these marks or holds a space. Stored models depend on everything here,
so a change needs a new set of the analyser's rules.
"""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from ssokse.native.arrays import Array

SMALL, START, SUBWORD, PIECE, WORD_START = "_", "^", "~", "#", "▁"
SUBWORD_LENGTH = 4
LONGEST_PIECE = 17  # Characters. Few pieces are longer.
MARK_COST, SKIP_COST = 5.0, 30.0  # About the commonest piece's, and twice the rarest one's.


class Kind(IntEnum):
    STEM = 0
    PIECE = 1
    PAIR = 2
    SUBWORD = 3
    SMALL_WORD = 4


def kinds_of(terms: Iterable[str]) -> Array:
    marked = {PIECE: Kind.PIECE, SUBWORD: Kind.SUBWORD, SMALL: Kind.SMALL_WORD}
    return np.array(
        [Kind.PAIR if " " in t else marked.get(t[0], Kind.STEM) for t in terms], np.uint8
    )


def subwords(word: str) -> list[str]:
    ended = f"<{word}>"
    starts = range(len(ended) - SUBWORD_LENGTH + 1)
    return [SUBWORD + ended[start : start + SUBWORD_LENGTH] for start in starts]


class Pieces:
    """Cuts words into a teacher's pieces, which are given commonest first."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = terms
        self._numbers = {term.removeprefix(PIECE): number for number, term in enumerate(terms)}
        # By Zipf's law, minus the log of a piece's probability follows from its rank.
        self.costs = [math.log(rank + 20) + 3 for rank in range(len(terms))]

    def __len__(self) -> int:
        return len(self.terms)

    def cut(self, word: str, unspaced: bool) -> list[int]:
        """The numbers of the likeliest pieces, by Viterbi's algorithm."""
        letters = word if unspaced else WORD_START + word
        best: list[tuple[float, list[int]]] = [(0.0, [])]  # For each prefix: cost and pieces.
        for end in range(1, len(letters) + 1):
            # The mark alone is no piece, and a letter that is in none is passed over.
            cost, cut = best[-1]
            cost += MARK_COST if letters[end - 1] == WORD_START else SKIP_COST
            for start in range(max(end - LONGEST_PIECE, 0), end):
                number = self._numbers.get(letters[start:end])
                if number is not None and best[start][0] + self.costs[number] < cost:
                    cost, cut = best[start][0] + self.costs[number], [*best[start][1], number]
            best.append((cost, cut))
        return best[-1][1]
