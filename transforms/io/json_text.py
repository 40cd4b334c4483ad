"""Arrow values as JSON text, a column at a time."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Number(str):
    """A JSON number as it was written, so that 1e3 and 1000 stay different ids."""


def encode_value(value: Any) -> str:
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, list):
        return f"[{','.join(map(encode_value, value))}]"
    if isinstance(value, dict):
        members = (f"{encode_value(str(key))}:{encode_value(item)}" for key, item in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, float) and not np.isfinite(value):
        return "null"
    return json.dumps(value, ensure_ascii=False, default=str)


def encode(values: pa.Array) -> pa.Array:
    kind = values.type
    if values.null_count:
        pass
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        data = np.frombuffer(string_bytes(values), np.uint8)
        special = np.bincount(data[(data < 32) | (data == ord('"')) | (data == ord("\\"))])
        for code in np.flatnonzero(special)[::-1]:  # Backslashes first, as escapes add more.
            values = pc.replace_substring(values, chr(code), json.dumps(chr(code))[1:-1])
        return _join('"', values.cast(pa.string()), '"')
    elif pa.types.is_integer(kind) or (
        pa.types.is_floating(kind) and np.isfinite(values.to_numpy()).all()
    ):
        return values.cast(pa.string())
    elif pa.types.is_struct(kind):
        return encode_objects({f.name: encode(values.field(f.name)) for f in kind})
    elif pa.types.is_map(kind):
        return _enclose("{}", values, _join(encode(values.keys), ":", encode(values.items)))
    elif pa.types.is_list(kind):
        return _enclose("[]", values, encode(values.values))
    return pa.array(map(encode_value, values.to_pylist()), pa.string())


def encode_objects(members: Mapping[str, pa.Array], end: str = "") -> pa.Array:
    """One object a row, from columns that are JSON text already."""
    parts: list[Any] = []
    for name, column in members.items():
        parts += [("," if parts else "{") + encode_value(name) + ":", column]
    return _join(*parts, "}" + end)


def string_bytes(strings: pa.Array) -> memoryview:
    """The strings end to end, without a copy."""
    _, offsets, data = strings.buffers()
    wide = pa.types.is_large_string(strings.type)
    bounds = np.frombuffer(offsets, np.int64 if wide else np.int32)
    return memoryview(data)[bounds[strings.offset] : bounds[strings.offset + len(strings)]]


def _enclose(brackets: str, lists: pa.Array, items: pa.Array) -> pa.Array:
    inside = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, items), ",")
    return _join(brackets[0], inside, brackets[1])


def _join(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
