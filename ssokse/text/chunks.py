"""Cut texts into chunks: the runs of bytes between ASCII separators, which hold whole words."""

import numpy as np
import pyarrow as pa

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.intrinsics import VECTOR, bit_count, bits_equal, first_bit
from ssokse.text.unspaced import cut_unspaced

_EDGES_AT_ONCE = 12  # Writing a few too many is cheaper than a branch for each.


def chunked(texts: pa.Array) -> tuple[Array, Array]:
    """The texts' bytes with zeros between chunks, and where each text starts among them."""
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(texts) + 1, texts.offset * 8)
    text = _blank_separators(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]])
    return cut_unspaced(text, offsets - offsets[0])


@compiled
def _blank_separators(data: Array) -> Array:
    """A copy with separators zeroed, padded so that a load may overrun."""
    out = np.empty(len(data) + VECTOR, np.uint8)
    out[len(data) :] = 0
    for i in range(len(data)):
        byte = data[i]
        keep = (byte > 127) | (np.uint8((byte | 32) - 97) < 26) | (np.uint8(byte - 48) < 10)
        keep |= (byte == 33) | (byte == 63) | (byte == 39)  # ! ? and the apostrophe
        keep |= (byte == 35) | (byte == 38) | (byte == 43)  # # & +
        out[i] = byte if keep else np.uint8(0)
    return out


@compiled
def lowered(text: Array) -> Array:
    """With each lone capital lowered, so that "The" and "the" are one chunk. A run is kept."""
    out = np.empty_like(text)
    out[0], out[-1] = text[0], text[-1]
    before, here, after, inner = text[:-2], text[1:-1], text[2:], out[1:]
    for i in range(len(here)):
        lone = _is_capital(here[i]) & ~(_is_capital(before[i]) | _is_capital(after[i]))
        inner[i] = here[i] | (np.uint8(32) if lone else np.uint8(0))
    return out


@compiled
def _is_capital(byte: np.uint8) -> np.bool:
    return np.uint8(byte - 65) < 26


@compiled
def find_edges(text: Array, start: int, end: int, edges: Array) -> int:
    """Fill `edges` with where each chunk starts and ends, and say how many there are."""
    one = np.uint64(1)
    count = inside = np.uint64(0)
    for at in range(start, end + 1, VECTOR):
        kept = ~bits_equal(text, at, 0)
        if end - at < VECTOR:
            kept &= (one << np.uint64(end - at)) - one
        changes, inside = kept ^ (kept << one | inside), kept >> np.uint64(63)
        written, count = count, count + bit_count(changes)
        while written < count:
            for _ in range(_EDGES_AT_ONCE):
                edges[written] = at + first_bit(changes)
                changes, written = changes & (changes - one), written + one
    return int(np.int64(count))


@compiled
def room_for_edges(offsets: Array) -> Array:
    longest = np.diff(offsets).max() if len(offsets) > 1 else 0
    return np.empty(longest + 1 + _EDGES_AT_ONCE, np.uint32)


@compiled
def chunks_at(text: Array, offsets: Array, rows: Array, numbers: Array) -> tuple[Array, Array]:
    """Arrow's offsets and bytes for each row's chunk of that number. For -1 it is empty."""
    edges, spans = room_for_edges(offsets), np.zeros((len(rows), 2), np.int64)
    for n, row in enumerate(rows):
        if not n or row != rows[n - 1]:
            find_edges(text, offsets[row], offsets[row + 1], edges)
        if numbers[n] >= 0:
            spans[n, 0], spans[n, 1] = edges[2 * numbers[n]], edges[2 * numbers[n] + 1]
    bounds = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
    out = np.empty(bounds[-1], np.uint8)
    for n in range(len(rows)):
        copy(text, spans[n, 0], spans[n, 1], out, bounds[n])
    return bounds, out


@compiled
def copy(source: Array, start: int, end: int, target: Array, to: int) -> None:
    """Numba's own assignment of a slice is several times slower."""
    for n in range(np.uint64(end - start)):
        target[np.uint64(to) + n] = source[np.uint64(start) + n]
