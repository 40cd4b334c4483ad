"""Count terms at the speed of a byte scan.

Compiled code cuts the text into chunks at ASCII separators and remembers which terms each
chunk gave. Only a chunk that it has not met goes to the analyser.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import aligned_zeros, compiled
from ssokse.native.intrinsics import bits_equal, eight_bytes, prefetch
from ssokse.text.analyser import Analyser
from ssokse.text.unspaced import cut_unspaced

# Columns below _FIRST are bins, so that the counting loop needs no branch.
_NOTHING, _UNKNOWN, _FIRST = 0, 1, 2
_MIN_SLOTS, _MAX_SLOTS = 1 << 15, 1 << 20
_SLOT = np.dtype(
    [("head", "u8"), ("tail", "u8"), ("code", "i4"), ("start", "i4"), ("end", "i4")],
    align=True,
)
_AHEAD = np.uint64(64)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)


class TermCounter:
    """Turns texts into rows of term counts. Not thread-safe.

    Without a vocabulary it gives each new term the next column, and `columns` grows.
    """

    def __init__(self, analyser: Analyser, vocabulary: Sequence[str] | None = None) -> None:
        self._analyser = analyser
        self.columns = {term: column for column, term in enumerate(vocabulary or ())}
        self.words: list[str] = []  # For each added term, the first of its words in the alphabet.
        self._column_of: Callable[[str], int] = self._add if vocabulary is None else self._find
        self._forget(_MIN_SLOTS)

    def count(self, texts: pa.Array) -> tuple[csr_array, Array]:
        """The counts (texts x columns), and how many terms of each text have no column."""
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
        *rows, unknown = _tally(codes, ends, self._slots, self._lists, len(self.columns))
        if len(self._lists) > 4 * _MAX_SLOTS or len(self._slots) > _MAX_SLOTS:
            self._forget(min(len(self._slots), _MAX_SLOTS))
        return csr_array(tuple(rows), shape=(len(texts), len(self.columns))), unknown

    def _add(self, word: str) -> int:
        column = self.columns.setdefault(self._analyser.stem(word), len(self.columns))
        if column == len(self.words):
            self.words.append(word)
        elif word < self.words[column]:
            self.words[column] = word
        return column + _FIRST

    def _find(self, word: str) -> int:
        return self.columns.get(self._analyser.stem(word), -1) + _FIRST

    def _forget(self, slots: int) -> None:
        self._slots = aligned_zeros(slots, _SLOT)
        self._room = slots // 2
        self._lists = np.zeros(0, np.int32)  # Each chunk's columns, from its slot's start to end.

    def _learn(self, text: bytes, new: Array) -> None:
        columns: list[int] = []
        bounds = [0]
        for start, end in zip(new[:, 1].tolist(), new[:, 2].tolist(), strict=True):
            columns += map(self._column_of, self._analyser.words(text[start:end].decode()))
            bounds.append(len(columns))
        slots, found, sizes = new[:, 0], np.array([*columns, _NOTHING], np.int32), np.diff(bounds)
        self._slots["code"][slots] = np.select(
            [sizes == 0, sizes == 1], [_NOTHING, found[bounds[:-1]]], ~slots
        )
        self._slots["start"][slots] = np.add(bounds[:-1], len(self._lists))
        self._slots["end"][slots] = np.add(bounds[1:], len(self._lists))
        self._lists = np.concatenate([self._lists, found])
        self._room -= len(new)


@compiled
def _blank_separators(data: Array) -> Array:
    """A lower-cased copy with separators zeroed, padded so that a load may overrun."""
    out = np.empty(len(data) + 64, np.uint8)
    out[len(data) :] = 0
    for i in range(len(data)):
        byte = data[i]
        lower = np.uint8(byte | 32)
        keep = (byte > 127) | (np.uint8(byte - 48) < 10) | (byte == 39)  # Digits and '
        keep |= (byte == 33) | (byte == 63)  # ! and ?
        out[i] = lower if np.uint8(lower - 97) < 26 else (byte if keep else np.uint8(0))
    return out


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
        tail = (tail ^ (tail >> np.uint64(29))) * _MIX
        tail = (tail ^ (tail >> np.uint64(32))) * _MIX
        tail, at = tail ^ (eight_bytes(text, at) & _LOW_BYTES[size]), at + size
    return head, tail


@compiled
def _find_chunks(text: Array, offsets: Array, table: Array, room: int) -> tuple[Array, ...]:
    """A code for each chunk, where each text's codes end, and (slot, start, end) of new chunks.

    The code is the chunk's one column; or ~slot, if it has several or is new. With one new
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
                mixed = ((head ^ (head >> np.uint64(29))) + tail * _MIX) * _MIX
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
def _tally(codes: Array, ends: Array, table: Array, lists: Array, width: int) -> tuple[Array, ...]:
    """CSR counts, columns and row starts, and each row's number of unknown terms."""
    room = len(codes) + 1
    for code in codes:
        if code < 0:
            room += table[~code].end - table[~code].start
    counts, columns = np.empty(room, np.float32), np.empty(room, np.int32)
    starts, unknown = np.zeros(len(ends) + 1, np.int32), np.empty(len(ends), np.int32)
    seen, size = np.zeros(width + _FIRST, np.int32), np.uint64(0)
    done = 0
    for row in range(len(ends)):
        seen[:_FIRST] = 1  # A bin is never new, so it never enters a row.
        first = size
        for code in codes[done : ends[row]]:
            if code >= 0:
                size = _see(np.uint32(code), seen, columns, size)
            else:
                for listed in range(table[~code].start, table[~code].end):
                    size = _see(np.uint32(lists[listed]), seen, columns, size)
        for place in range(first, size):
            column = np.uint32(columns[place])
            counts[place], columns[place] = seen[column], column - _FIRST
            seen[column] = 0
        starts[row + 1], unknown[row] = size, seen[_UNKNOWN] - 1
        done = ends[row]
    return counts[:size], columns[:size], starts, unknown


@compiled
def _see(column: np.uint32, seen: Array, columns: Array, size: np.uint64) -> np.uint64:
    columns[size] = column
    before = seen[column]
    seen[column] = before + 1
    return size + np.uint64(before == 0)
