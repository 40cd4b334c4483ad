"""The kinds of term that a vocabulary holds. A term's spelling tells its kind.

    parcel       a stem of the corpus
    _the parcel  two adjacent words. A stopword has a _ before it, and ^ is the start of the text
    ~<par        a sub-word: a run of a word's letters, with < and > for its ends
    #▁par        a piece of the teacher's, with ▁ for the start of a word. Only words whose stem
                 the corpus lacks are cut into pieces

No word starts with one of these marks or holds a space.
"""

from collections.abc import Container, Iterable, Iterator
from enum import IntEnum

import numpy as np

from ssokse.native.arrays import Array

SMALL, START, SUBWORD, PIECE, WORD_START = "_", "^", "~", "#", "▁"
SUBWORD_LENGTH = 4
LONGEST_PIECE = 20  # Characters. Neither default teacher has a longer one.


class Kind(IntEnum):
    STEM = 0
    PIECE = 1
    PAIR = 2
    SUBWORD = 3


def kinds_of(terms: Iterable[str]) -> Array:
    marked = {PIECE: Kind.PIECE, SUBWORD: Kind.SUBWORD}
    return np.array(
        [Kind.PAIR if " " in t else marked.get(t[0], Kind.STEM) for t in terms], np.uint8
    )


def subwords(word: str) -> list[str]:
    ended = f"<{word}>"
    starts = range(len(ended) - SUBWORD_LENGTH + 1)
    return [SUBWORD + ended[start : start + SUBWORD_LENGTH] for start in starts]


def pieces(word: str, known: Container[str]) -> Iterator[str]:
    """Greedy longest match, as in WordPiece. A letter that starts no piece is passed over."""
    start = 0
    while start < len(word):
        ends = range(min(len(word), start + LONGEST_PIECE), start, -1)
        end = next((end for end in ends if PIECE + word[start:end] in known), None)
        if end:
            yield PIECE + word[start:end]
        start = end or start + 1
