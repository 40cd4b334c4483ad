"""Turn texts into numbers at the speed of a byte scan.

Compiled code cuts the text into chunks at ASCII separators, and remembers in a hash table which
codes each chunk gave. Only a chunk that it has not met goes to Python.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.native.arrays import Array
from ssokse.native.compiler import aligned_zeros, compiled
from ssokse.native.intrinsics import eight_bytes, first_bit, prefetch
from ssokse.text.chunks import chunked, chunks_at, copy, find_edges, lowered, room_for_edges
from ssokse.text.serials import NO_FILTER, is_strange

NOTHING = 0  # Stands for a chunk that gave no code, so that the loop over chunks needs no branch.
UNKNOWN = 1  # The code of a word that is no term.
_MIN_SLOTS, _MAX_SLOTS = 1 << 17, 1 << 20  # 4 to 32 MB.
_SLOT = np.dtype(
    [("head", "u8"), ("tail", "u8"), ("code", "i4"), ("start", "i4"), ("end", "i4")],
    align=True,
)
_KEY = np.dtype([("head", "u8"), ("tail", "u8"), ("slot", "u8")])
_AHEAD = 256  # Chunks whose slots are fetched together.
MIX = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2⁶⁴ over the golden ratio.
# Of a chunk of n bytes, those in its first eight and in its second.
_OWN_BYTES = np.tril(np.full((17, 16), 255, np.uint8), -1).view(np.uint64)


class Codes(NamedTuple):
    values: Array  # Of all the texts, in order.
    ends: Array  # Where each text's end.


class Scanner:
    """`codes_of` says once what a chunk stands for, as positive numbers. Not thread-safe.

    It is not asked about a word whose digits are not in the filter `known`: that is UNKNOWN.
    """

    def __init__(self, codes_of: Callable[[str], list[int]], known: Array = NO_FILTER) -> None:
        self._codes_of, self._known = codes_of, known
        self._forget(_MIN_SLOTS)

    def scan(self, texts: pa.Array) -> Codes:
        codes, ends, listed = self._chunk_codes(*chunked(texts))
        if len(listed):
            codes, ends = _spelt_out(codes, ends, listed, self._slots, self._lists)
        return Codes(codes, ends)

    def find(self, texts: pa.Array, rows: Array, wanted: Array) -> pa.Array:
        """For each row and wanted code, the first chunk of that text that gives it, or ""."""
        text, offsets = chunked(texts)
        codes, ends, _ = self._chunk_codes(text, offsets)
        numbers = _first_giving(codes, ends, self._slots, self._lists, rows, wanted)
        buffers = map(pa.py_buffer, chunks_at(text, offsets, rows, numbers))
        return pa.LargeStringArray.from_buffers(len(rows), *buffers)

    def _chunk_codes(self, text: Array, offsets: Array) -> tuple[Array, Array, Array]:
        if len(self._lists) > 4 * _MAX_SLOTS or len(self._slots) > _MAX_SLOTS:
            self._forget(min(len(self._slots), _MAX_SLOTS))
        text = lowered(text)
        while True:
            table = self._slots, self._room, self._known
            codes, ends, listed, new = _find_chunks(text, offsets, *table)
            if len(new) <= self._room:
                break
            # At its largest, the cache starts again, unless these texts alone overfill it.
            if len(self._slots) < _MAX_SLOTS or self._room == len(self._slots) // 2:
                self._double(unlearnt=new[:, 0])
            else:
                self._forget(len(self._slots))
        if len(new):
            self._learn(text.tobytes(), new)
        return codes, ends, listed

    def _forget(self, slots: int) -> None:
        self._slots = aligned_zeros(slots, _SLOT)
        self._room = slots // 2  # Linear probing slows down in a fuller table.
        self._lists = np.zeros(0, np.int32)  # Each chunk's codes, from its slot's start to end.

    def _double(self, unlearnt: Array) -> None:
        self._slots["head"][unlearnt] = 0
        learnt = self._slots[self._slots["head"] != 0]
        self._slots = aligned_zeros(2 * len(self._slots), _SLOT)
        self._room = len(self._slots) // 2 - len(learnt)
        _insert(learnt, self._slots)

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
def _home(head: np.uint64, tail: np.uint64, slots: int) -> np.uint64:
    """The first slot to try for a key."""
    return (head + tail * MIX) * MIX >> np.uint64(64 - first_bit(slots))


@compiled
def _insert(entries: Array, table: Array) -> None:
    for entry in entries:
        slot = np.int64(_home(entry.head, entry.tail, len(table)))
        while table[slot].head:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = entry
        if entry.code < 0:
            table[slot].code = ~slot


@compiled
def _hash(text: Array, edges: Array, table: Array, keys: Array) -> None:
    """A key is its chunk up to 16 bytes; past that, the second half is a hash of the rest."""
    one, two, eight = np.uint64(1), np.uint64(2), np.uint64(8)
    for n in range(np.uint64(len(edges)) // two):
        start, end = np.uint64(edges[n * two]), np.uint64(edges[n * two + one])
        size = min(end - start, two * eight)
        head = eight_bytes(text, start) & _OWN_BYTES[size, 0]
        tail = eight_bytes(text, start + eight) & _OWN_BYTES[size, 1]
        at = start + two * eight
        while at < end:
            tail = (tail ^ (tail >> np.uint64(29))) * MIX
            tail = (tail ^ (tail >> np.uint64(32))) * MIX
            tail ^= eight_bytes(text, at) & _OWN_BYTES[min(end - at, eight), 0]
            at += eight
        slot = _home(head, tail, len(table))
        keys[n].head, keys[n].tail, keys[n].slot = head, tail, slot
        prefetch(table, slot)  # Ask for many slots at once, since each may miss the cache.


@compiled
def _look_up(keys: Array, table: Array, codes: Array, others: Array) -> np.uint64:
    """Give each key the code in its first slot, and list the others that need more than that."""
    count = np.uint64(0)
    for n in range(np.uint64(len(keys))):
        key = keys[n]
        slot = table[key.slot]
        codes[n], others[count] = slot.code, n
        count += np.uint64(((slot.head ^ key.head) | (slot.tail ^ key.tail) != 0) | (slot.code < 0))
    return count


@compiled
def _find_chunks(
    text: Array, offsets: Array, table: Array, room: int, known: Array
) -> tuple[Array, ...]:
    """Codes, where each text's end, the places of those to spell out, and the new chunks.

    A chunk's code is its own, if it has one; or ~slot, if it has several or is new. A new chunk is
    (slot, start, end). With one more of them than `room`, it stops early.
    """
    most = len(text) // 2 + len(offsets)
    codes, listed = np.empty(most, np.int32), np.empty(most, np.int32)
    ends, new = np.empty(len(offsets) - 1, np.int64), np.empty((min(room + 1, most), 3), np.int64)
    edges = room_for_edges(offsets)
    keys, others = np.empty(_AHEAD, _KEY), np.empty(_AHEAD, np.int64)
    found = unseen = lists = 0
    for row in range(len(ends)):
        chunks = find_edges(text, offsets[row], offsets[row + 1], edges) // 2
        for first in range(0, chunks, _AHEAD):
            size = min(chunks - first, _AHEAD)
            _hash(text, edges[2 * first : 2 * (first + size)], table, keys)
            for other in range(_look_up(keys[:size], table, codes[found:], others)):
                n = others[other]
                head, tail, slot = keys[n].head, keys[n].tail, np.int64(keys[n].slot)
                while table[slot].head and (table[slot].head, table[slot].tail) != (head, tail):
                    slot = (slot + 1) & (len(table) - 1)
                if not table[slot].head:
                    start, end = edges[2 * (first + n)], edges[2 * (first + n) + 1]
                    if is_strange(text, start, end, known):
                        codes[found + n] = UNKNOWN
                        continue
                    table[slot].head, table[slot].tail, table[slot].code = head, tail, ~slot
                    new[unseen, 0], new[unseen, 1], new[unseen, 2] = slot, start, end
                    unseen += 1
                    if unseen > room:
                        return codes, ends, listed, new
                codes[found + n], listed[lists] = table[slot].code, found + n
                lists += table[slot].code < 0
            found += size
        ends[row] = found
    return codes[:found], ends, listed[:lists], new[:unseen]


@compiled
def _spelt_out(
    codes: Array, ends: Array, listed: Array, table: Array, lists: Array
) -> tuple[Array, Array]:
    """The same, with the ~slot at each listed place replaced by that chunk's codes."""
    added = np.zeros(len(listed) + 1, np.int64)  # Before each of them.
    for n, place in enumerate(listed):
        added[n + 1] = added[n] + table[~codes[place]].end - table[~codes[place]].start - 1
    out, done = np.empty(len(codes) + added[-1], np.int32), 0
    for n, place in enumerate(listed):
        slot = table[~codes[place]]
        copy(codes, done, place, out, done + added[n])
        copy(lists, slot.start, slot.end, out, place + added[n])
        done = place + 1
    copy(codes, done, len(codes), out, done + added[-1])
    return out, ends + added[np.searchsorted(listed, ends)]


@compiled
def _first_giving(
    codes: Array, ends: Array, table: Array, lists: Array, rows: Array, wanted: Array
) -> Array:
    """For each row, the number of its first chunk that has the wanted code, or -1."""
    numbers = np.full(len(rows), -1)
    for n, row in enumerate(rows):
        start = ends[row - 1] if row else 0
        for at in range(start, ends[row]):
            gives = codes[at] == wanted[n]
            if codes[at] < 0:
                for place in range(table[~codes[at]].start, table[~codes[at]].end):
                    gives |= lists[place] == wanted[n]
            if gives:
                numbers[n] = at - start
                break
    return numbers
