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
from functools import lru_cache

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
        self.cut = lru_cache(1 << 16)(self._cut)  # The scan asks again whenever its cache grows.

    def __len__(self) -> int:
        return len(self.terms)

    def _cut(self, word: str, unspaced: bool) -> list[int]:
        """The numbers of the likeliest pieces, by Viterbi's algorithm."""
        letters = word if unspaced else WORD_START + word
        # For each prefix: its least cost, and its last piece's start and number.
        costs, lasts = [0.0], list[tuple[int, int | None]]([(0, None)])
        find, piece_costs = self._numbers.get, self.costs
        for end, letter in enumerate(letters, 1):
            # The mark alone is no piece, and a letter that is in none is passed over.
            least = costs[-1] + (MARK_COST if letter == WORD_START else SKIP_COST)
            last: tuple[int, int | None] = end - 1, None
            for start in range(max(end - LONGEST_PIECE, 0), end):
                number = find(letters[start:end])
                if number is not None and (cost := costs[start] + piece_costs[number]) < least:
                    least, last = cost, (start, number)
            costs.append(least)
            lasts.append(last)
        cut, end = [], len(letters)
        while end:
            end, number = lasts[end]
            if number is not None:
                cut.append(number)
        return cut[::-1]
