"""Cut text without spaces into chunks short enough to come again, and so worth remembering.

The cuts never change what the analyser finds: they fall at punctuation, between scripts, and
inside a run of unspaced letters, where the two sides overlap by a letter as its terms do.
"""

from functools import cache

import numpy as np

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.text.analyser import plain_characters

_OTHER, _ASCII, _LETTER, _BREAK = range(4)


def cut_unspaced(text: Array, offsets: Array) -> tuple[Array, Array]:
    """`text`, in which zero bytes separate chunks, with more of them; and its new offsets."""
    return _cut(text, offsets, _kinds()) if _has_cjk(text) else (text, offsets)


@cache
def _kinds() -> Array:
    kinds = np.full(1 << 16, _OTHER, np.uint8)
    kinds[:128] = _ASCII
    for kind, characters in zip((_LETTER, _BREAK), plain_characters(), strict=True):
        kinds[[ord(each) for each in characters]] = kind
    return kinds


@compiled
def _has_cjk(text: Array) -> bool:
    """Whether enough bytes start a character from U+3000 to U+9FFF to repay another pass."""
    count = np.int32(0)
    for at in range(len(text)):
        count = np.int32(count + (np.uint8(text[at] - 0xE3) < 7))
    return bool(count * 500 > len(text))


@compiled
def _kind_at(text: Array, at: int, kinds: Array) -> int:
    byte = np.int64(text[at])
    if byte >> 4 != 0xE:  # Every character that we cut at has three bytes.
        return _ASCII if byte < 128 else _OTHER
    return int(kinds[(byte & 15) << 12 | (text[at + 1] & 63) << 6 | text[at + 2] & 63])


@compiled
def _cut(text: Array, offsets: Array, kinds: Array) -> tuple[Array, Array]:
    out, new_offsets = np.zeros(3 * len(text), np.uint8), np.zeros_like(offsets)
    size = 0
    for row in range(len(offsets) - 1):
        at, end, before = offsets[row], offsets[row + 1], _OTHER
        while at < end:
            kind = _kind_at(text, at, kinds)
            width = 3 if kind >= _LETTER else 1
            size += kind == _BREAK or (min(kind, before), max(kind, before)) == (_ASCII, _LETTER)
            inside = before == kind == _LETTER and at + 3 < end
            copies = 2 if inside and _kind_at(text, at + 3, kinds) == _LETTER else kind != _BREAK
            for copy in range(copies):
                size += copy
                for n in range(width):
                    out[size + n] = text[at + n]
                size += width
            at, before = at + width, kind
        new_offsets[row + 1] = size
    return out[: size + len(text) - offsets[-1]], new_offsets
