"""Turn texts into numbers at the speed of a byte scan.

Compiled code cuts the text into chunks at ASCII separators, and remembers in a hash table which
codes each chunk gave. Only a chunk that it has not met goes to Python.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba.cpython.unsafe.numbers import trailing_zeros

from ssokse.native.arrays import Array
from ssokse.native.compiler import aligned_zeros, compiled
from ssokse.native.intrinsics import bits_equal, eight_bytes, prefetch
from ssokse.text.unspaced import cut_unspaced

NOTHING = 0  # Stands for a chunk that gave no code, so that the loop over chunks needs no branch.
_MIN_SLOTS, _MAX_SLOTS = (
    1 << 17,
    1 << 20,
)  # 4 to 32 MB. Each doubling asks Python about every chunk again.
_SLOT = np.dtype(
    [("head", "u8"), ("tail", "u8"), ("code", "i4"), ("start", "i4"), ("end", "i4")],
    align=True,
)
_AHEAD = np.uint64(64)  # Chunks whose slots are fetched together.
MIX = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2⁶⁴ over the golden ratio.
_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)


class Codes(NamedTuple):
    values: Array  # Of all the texts, in order.
    ends: Array  # Where each text's end.


class Scanner:
    """`codes_of` says once what a chunk stands for, as positive numbers. Not thread-safe."""

    def __init__(self, codes_of: Callable[[str], list[int]]) -> None:
        self._codes_of = codes_of
        self._forget(_MIN_SLOTS)

    def scan(self, texts: pa.Array) -> Codes:
        texts = texts.cast(pa.large_string())
        _, offsets, data = texts.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
        text = _blank_separators(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]])
        text, offsets = cut_unspaced(text, offsets - offsets[0])
        while True:
            codes, ends, new = _find_chunks(text, offsets, self._slots, self._room)
            if len(new) <= self._room:
                break
            # An overfull cache starts again, larger unless it was old chunks that filled it.
            grow = len(self._slots) < _MAX_SLOTS or self._room == len(self._slots) // 2
            self._forget(len(self._slots) * (2 if grow else 1))
        if len(new):
            self._learn(text.tobytes(), new)
        found = Codes(*_spelt_out(codes, ends, self._slots, self._lists))
        if len(self._lists) > 4 * _MAX_SLOTS or len(self._slots) > _MAX_SLOTS:
            self._forget(min(len(self._slots), _MAX_SLOTS))
        return found

    def _forget(self, slots: int) -> None:
        self._slots = aligned_zeros(slots, _SLOT)
        self._room = slots // 2  # Linear probing slows down in a fuller table.
        self._lists = np.zeros(0, np.int32)  # Each chunk's codes, from its slot's start to end.

    def _learn(self, text: bytes, new: Array) -> None:
        codes: list[int] = []
        bounds = [0]
        for start, end in zip(new[:, 1].tolist(), new[:, 2].tolist(), strict=True):
            codes += self._codes_of(text[start:end].decode())
            bounds.append(len(codes))
        slots, found, sizes = new[:, 0], np.array([*codes, NOTHING], np.int32), np.diff(bounds)
        self._slots["code"][slots] = np.select(
            [sizes == 0, sizes == 1], [NOTHING, found[bounds[:-1]]], ~slots
        )
        self._slots["start"][slots] = np.add(bounds[:-1], len(self._lists))
        self._slots["end"][slots] = np.add(bounds[1:], len(self._lists))
        self._lists = np.concatenate([self._lists, found])
        self._room -= len(new)


@compiled
def _blank_separators(data: Array) -> Array:
    """A copy with separators zeroed, padded so that a load may overrun.

    A lone capital is lowered, so that "The" and "the" are one chunk. A run of them is kept.
    """
    out = np.empty(len(data) + 64, np.uint8)
    out[len(data) :] = 0
    for i in range(len(data)):
        byte = data[i]
        keep = (byte > 127) | (np.uint8((byte | 32) - 97) < 26) | (np.uint8(byte - 48) < 10)
        keep |= (byte == 33) | (byte == 63) | (byte == 39)  # ! ? and the apostrophe
        keep |= (byte == 35) | (byte == 38) | (byte == 43)  # # & +
        out[i] = byte if keep else np.uint8(0)
    before, here, after, inner = data[:-2], data[1:-1], data[2:], out[1:]
    for i in range(len(here)):
        lone = _is_capital(here[i]) & ~(_is_capital(before[i]) | _is_capital(after[i]))
        inner[i] |= np.uint8(32) if lone else np.uint8(0)
    return out


@compiled
def _is_capital(byte: np.uint8) -> np.bool:
    return np.uint8(byte - 65) < 26


@compiled
def _find_edges(text: Array, start: int, end: int, edges: Array) -> np.uint64:
    """Fill `edges` with where each chunk starts and ends, and say how many there are."""
    one = np.uint64(1)
    count = inside = np.uint64(0)
    for at in range(start, end + 1, 64):
        kept = ~bits_equal(text, at, 0)
        if end - at < 64:
            kept &= (one << np.uint64(end - at)) - one
        changes, inside = kept ^ (kept << one | inside), kept >> np.uint64(63)
        while changes:
            for _ in range(8):  # Writing a few too many is cheaper than a branch for each.
                edges[count] = at + np.int64(trailing_zeros(changes))
                count += np.uint64(changes != 0)
                changes &= changes - one
    return count


@compiled
def _key(text: Array, start: np.uint64, end: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The chunk itself up to 16 bytes; past that, the second half is a hash of the rest."""
    eight = np.uint64(8)
    size = min(end - start, eight)
    head, at = eight_bytes(text, start) & _LOW_BYTES[size], start + size
    size = min(end - at, eight)
    tail, at = eight_bytes(text, at) & _LOW_BYTES[size], at + size
    while at < end:
        size = min(end - at, eight)
        tail = (tail ^ (tail >> np.uint64(29))) * MIX
        tail = (tail ^ (tail >> np.uint64(32))) * MIX
        tail, at = tail ^ (eight_bytes(text, at) & _LOW_BYTES[size]), at + size
    return head, tail


@compiled
def _find_chunks(text: Array, offsets: Array, table: Array, room: int) -> tuple[Array, ...]:
    """A code for each chunk, where each text's codes end, and (slot, start, end) of new chunks.

    The code is the chunk's own, if it has one; or ~slot, if it has several or is new. With one new
    chunk more than `room`, it stops early.
    """
    codes = np.empty(len(text) // 2 + len(offsets), np.int32)
    ends = np.empty(len(offsets) - 1, np.int64)
    new = np.empty((min(room + 1, len(codes)), 3), np.int64)
    edges = np.empty(np.diff(offsets).max() + 16 if len(ends) else 0, np.uint32)
    keys = np.empty((_AHEAD, 3), np.uint64)
    one, two = np.uint64(1), np.uint64(2)  # Unsigned indices skip Numba's wraparound check.
    mask, found, unseen = np.uint64(len(table) - 1), np.uint64(0), 0
    for row in range(len(ends)):
        chunks = _find_edges(text, offsets[row], offsets[row + 1], edges) // two
        for first in range(np.uint64(0), chunks, _AHEAD):
            size = min(chunks - first, _AHEAD)
            for n in range(size):  # Ask for many slots at once, since each may miss the cache.
                head, tail = _key(text, edges[(first + n) * two], edges[(first + n) * two + one])
                mixed = ((head ^ (head >> np.uint64(29))) + tail * MIX) * MIX
                slot = (mixed >> np.uint64(36)) & mask
                keys[n, 0], keys[n, 1], keys[n, 2] = head, tail, slot
                prefetch(table, slot)
            for n in range(size):
                head, tail, slot = keys[n, 0], keys[n, 1], keys[n, 2]
                while (table[slot].head ^ head) | (table[slot].tail ^ tail):
                    if table[slot].head:
                        slot = (slot + one) & mask
                        continue
                    table[slot].head, table[slot].tail, table[slot].code = head, tail, ~slot
                    edge = (first + n) * two
                    new[unseen, 0], new[unseen, 1:] = slot, edges[edge : edge + two]
                    unseen += 1
                    if unseen > room:
                        return codes, ends, new
                codes[found + n] = table[slot].code
            found += size
        ends[row] = found
    return codes[:found], ends, new[:unseen]


@compiled
def _spelt_out(codes: Array, ends: Array, table: Array, lists: Array) -> tuple[Array, Array]:
    """The same, with each ~slot replaced by that chunk's codes."""
    size, listed = len(codes), False
    for code in codes:
        if code < 0:
            size, listed = size + table[~code].end - table[~code].start, True
    if not listed:
        return codes, ends
    out, new_ends = np.empty(size, np.int32), np.empty_like(ends)
    done, place = 0, np.uint64(0)
    for row in range(len(ends)):
        for code in codes[done : ends[row]]:
            if code >= 0:
                out[place] = code
                place += np.uint64(1)
            else:
                for at in range(table[~code].start, table[~code].end):
                    out[place] = lists[at]
                    place += np.uint64(1)
        done, new_ends[row] = ends[row], place
    return out[:place], new_ends
