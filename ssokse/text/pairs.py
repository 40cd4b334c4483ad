"""Find a vocabulary's word pairs among scanned codes, in a compiled hash table."""

from collections.abc import Mapping

import numpy as np

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import prefetch
from ssokse.text.scanner import MIX, NOTHING, Codes

_SLOT = np.dtype([("words", "u8"), ("code", "i4")])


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
def _key(first: np.uint32, second: np.uint32) -> np.uint64:
    return np.uint64(first) << np.uint64(32) | np.uint64(second)


@compiled
def _slot(key: np.uint64, tries: int, slots: Array) -> np.uint64:
    """Where a key may be, by linear probing."""
    return ((key * MIX >> np.uint64(40)) + np.uint64(tries)) & np.uint64(len(slots) - 1)


@compiled
def _insert(slots: Array, pairs: Array) -> None:
    for first, second, code in pairs:
        key, tries = _key(first, second), 0
        while slots[_slot(key, tries, slots)].code:
            tries += 1
        slot = slots[_slot(key, tries, slots)]
        slot.words, slot.code = key, code


@compiled
def _add_pairs(
    codes: Array, ends: Array, slots: Array, is_word: Array, start: int, uncounted: int
) -> tuple[Array, Array]:
    """After each code comes that of the pair which it ends, or NOTHING.

    Whether a pair is known cannot be predicted, so no loop here has a branch on that.
    """
    out, done, one = np.full(2 * len(codes), NOTHING, np.int32), np.uint64(0), np.uint64(1)
    keys, places = np.empty(len(codes), np.uint64), np.empty(len(codes), np.uint64)
    for end in ends.astype(np.uint64):
        before, count, tries = np.uint32(start), np.uint64(0), 0
        for at in range(done, end):
            code = np.uint32(codes[at])
            out[at + at] = code * (code < uncounted)
            keys[count], places[count] = _key(before, code), at + at + one
            prefetch(slots, _slot(keys[count], 0, slots))
            count += np.uint64(is_word[code])
            before = code if is_word[code] else before
        while count:  # Each pass keeps the keys whose slot held another.
            left = np.uint64(0)
            for n in range(count):
                key, place = keys[n], places[n]
                slot = slots[_slot(key, tries, slots)]
                out[place], keys[left], places[left] = slot.code, key, place
                left += np.uint64((slot.words != key) & (slot.code != NOTHING))
            count, tries = left, tries + 1
        done = end
    return out, 2 * ends
