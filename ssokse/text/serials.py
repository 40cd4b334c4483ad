"""Tell by its digits alone that a word is unknown.

Ids, hashes and time stamps never recur, so asking the analyser about each would be most of the
work. No stemmer changes a digit, so a word whose digits no term has is no term.
"""

from collections.abc import Iterable

import numpy as np

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.text.analyser import MAX_WORD_LENGTH

NO_FILTER = np.ones(1, bool)  # Any digits may be known.
_SIZE = 1_048_573  # A prime. Digits that share a place with a term's are only asked about.
_ZERO, _A, _LOWER = ord("0"), ord("a"), 0x20


def digit_filter(terms: Iterable[str]) -> Array:
    """A Bloom filter, with one hash, of the digits of each term."""
    known = np.zeros(_SIZE, bool)
    _add(np.frombuffer("\0".join(["", *terms, ""]).encode(), np.uint8), known)
    return known


@compiled
def is_strange(text: Array, start: int, end: int, known: Array) -> bool:
    """Whether these bytes are one word of ASCII letters and digits that no term can match."""
    digits = 0
    for at in range(start, end):
        if _ZERO <= text[at] < _ZERO + 10:
            digits = _with_digit(digits, text[at])
        elif not _A <= text[at] | _LOWER < _A + 26:
            return False
    return end - start <= MAX_WORD_LENGTH and not known[digits % len(known)]


@compiled
def _add(terms: Array, known: Array) -> None:
    digits = 0
    for byte in terms:
        if _ZERO <= byte < _ZERO + 10:
            digits = _with_digit(digits, byte)
        elif not byte:
            known[digits], digits = True, 0


@compiled
def _with_digit(digits: int, byte: int) -> int:
    return (digits * 11 + byte - _ZERO + 1) % _SIZE  # In base 11, so that 7 and 007 differ.
