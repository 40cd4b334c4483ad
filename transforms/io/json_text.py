"""Arrow values as JSON text, a column at a time."""

import base64
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

JSON = pa.json_()  # The type of a column whose strings are JSON text already.
# Strings and columns of strings that spell each value. Joining them is a copy, so it is put off.
Parts = list[Any]


class Number(str):
    """A JSON number as it was written, so that 1e3 and 1000 stay different ids."""


# NaN and Infinity are not JSON. Python writes them, and NaN for what is missing.
DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)


def encode_value(value: Any) -> str:
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(encode_value, value))}]"
    if isinstance(value, dict):
        members = (f"{encode_value(str(key))}:{encode_value(item)}" for key, item in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, float) and not np.isfinite(value):
        return "null"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, bytes):
        return encode_value(base64.b64encode(value).decode())
    return json.dumps(value, ensure_ascii=False, default=str)


def encode(values: pa.Array) -> pa.Array:
    """The JSON text of each value, as `encode_value` gives it."""
    return _join(_parts(values))


def _parts(values: pa.Array) -> Parts:
    parts = _parts_in_arrow(values)
    if parts is None:
        return [pa.array(map(encode_value, values.to_pylist(maps_as_pydicts="lossy")), pa.string())]
    return [pc.if_else(values.is_valid(), _join(parts), "null")] if values.null_count else parts


def _parts_in_arrow(values: pa.Array) -> Parts | None:
    """None for the rarer types. What stands where a value is null does not matter."""
    kind = values.type
    if kind == JSON:
        return [values.storage]
    if pa.types.is_dictionary(kind):
        return _parts(values.dictionary_decode())
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        data = np.frombuffer(string_bytes(values), np.uint8)
        special = np.bincount(data[(data < 32) | (data == ord('"')) | (data == ord("\\"))])
        for code in np.flatnonzero(special)[::-1]:  # Backslashes first, as escapes add more.
            values = pc.replace_substring(values, chr(code), json.dumps(chr(code))[1:-1])
        return ['"', values.cast(pa.string()), '"']
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return [values.cast(pa.string())]
    if pa.types.is_floating(kind) and np.isfinite(values.to_numpy(zero_copy_only=False)).all():
        return [values.cast(pa.string())]
    if pa.types.is_struct(kind) and kind.num_fields:
        return [*_member_parts({f.name: values.field(f.name) for f in kind}, "{"), "}"]
    if pa.types.is_map(kind) and pa.types.is_string(kind.key_type):
        return _enclose("{}", values, [*_parts(values.keys), ":", *_parts(values.items)])
    if pa.types.is_list(kind):
        return _enclose("[]", values, _parts(values.values))
    return None


def as_text(values: pa.Array) -> pa.Array:
    """For a column of text. Strings stay as they are, and other values are written as JSON."""
    if pa.types.is_string(values.type):
        return values
    texts = encode(values).to_pylist()
    return pa.array([_unquoted(text) for text in texts], pa.string())


def members_of(objects: pa.Array) -> dict[str, pa.Array]:
    """A column of JSON objects as a column of JSON for each name in them."""
    records = [DECODER.decode(text) for text in objects.storage.to_pylist()]
    names = dict.fromkeys(name for record in records for name in record)
    return {
        name: pa.array([_valid(encode_value(record.get(name))) for record in records], JSON)
        for name in names
    }


def encode_objects(members: Mapping[str, pa.Array], end: str = "") -> pa.Array:
    """One object a row."""
    return _join([*_member_parts(members, "{"), "}" + end])


def with_members(objects: pa.Array, members: Mapping[str, pa.Array], end: str = "") -> pa.Array:
    """Add to objects that are JSON text and not empty, without parsing them."""
    unclosed = pc.binary_slice(objects.view(pa.binary()), 0, -1).view(pa.string())
    return _join([unclosed, *_member_parts(members, ","), "}" + end])


def string_bytes(strings: pa.Array) -> memoryview:
    """The strings end to end, without a copy."""
    _, offsets, data = strings.buffers()
    wide = pa.types.is_large_string(strings.type)
    bounds = np.frombuffer(offsets, np.int64 if wide else np.int32)
    return memoryview(data)[bounds[strings.offset] : bounds[strings.offset + len(strings)]]


def _member_parts(members: Mapping[str, pa.Array], before_first: str) -> Parts:
    parts: Parts = []
    for name, column in members.items():
        parts += [("," if parts else before_first) + encode_value(name) + ":", *_parts(column)]
    return parts


def _unquoted(text: str) -> str | None:
    if text == "null":
        return None
    return _valid(json.loads(text)) if text.startswith('"') else text


def _valid(text: str) -> str:
    """JSON can escape half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _enclose(brackets: str, lists: pa.Array, items: Parts) -> Parts:
    inside = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, _join(items)), ",")
    return [brackets[0], inside, brackets[1]]


def _join(parts: Parts) -> pa.Array:
    merged = parts[:1]
    for part in parts[1:]:
        if isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return merged[0] if len(merged) == 1 else pc.binary_join_element_wise(*merged, "")
