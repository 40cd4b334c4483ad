"""Find a vocabulary's word pairs among scanned codes, in a compiled hash table."""

from collections.abc import Mapping

import numpy as np

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.text.scanner import MIX, NOTHING, Codes

_SLOT = np.dtype([("first", "i4"), ("second", "i4"), ("code", "i4")])


class PairTable:
    def __init__(
        self, pairs: Mapping[tuple[int, int], int], is_word: Array, start: int, uncounted: int
    ) -> None:
        """
        Args:
            pairs: From the codes of two words to the code of their pair.
            is_word: For each code, whether it stands for a whole word, and not a part of one.
            start: The code that stands before each text.
            uncounted: Codes from this one on serve pairs alone.
        """
        # At most a quarter full, since most pairs are absent and a miss ends at an empty slot.
        self._slots = np.zeros(1 << (4 * len(pairs)).bit_length(), _SLOT)
        _insert(self._slots, np.array([(*words, code) for words, code in pairs.items()], np.int32))
        self._is_word, self._start, self._uncounted = is_word, start, uncounted

    def add_pairs(self, codes: Codes) -> Codes:
        rules = self._slots, self._is_word, self._start, self._uncounted
        return Codes(*_add_pairs(codes.values, codes.ends, *rules))


@compiled
def _find(slots: Array, first: int, second: int) -> np.uint64:
    """The pair's slot, or the empty one where it would go."""
    mask = np.uint64(len(slots) - 1)
    slot = ((np.uint64(first) << np.uint64(24) ^ np.uint64(second)) * MIX >> np.uint64(40)) & mask
    while slots[slot].code and (slots[slot].first != first or slots[slot].second != second):
        slot = (slot + np.uint64(1)) & mask
    return slot


@compiled
def _insert(slots: Array, pairs: Array) -> None:
    for first, second, code in pairs:
        slot = _find(slots, first, second)
        slots[slot].first, slots[slot].second, slots[slot].code = first, second, code


@compiled
def _add_pairs(
    codes: Array, ends: Array, slots: Array, is_word: Array, start: int, uncounted: int
) -> tuple[Array, Array]:
    """After each code comes that of the pair which it ends, or NOTHING."""
    out, done = np.full(2 * len(codes), NOTHING, np.int32), 0
    for end in ends:
        before = start
        for at in range(done, end):
            code = codes[at]
            if code < uncounted:
                out[2 * at] = code
            if is_word[code]:
                out[2 * at + 1], before = slots[_find(slots, before, code)].code, code
        done = end
    return out, 2 * ends
