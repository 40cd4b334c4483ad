"""The members of JSON objects, cut out as text. msgspec finds them without parsing their values."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from transforms.io import json_text
from transforms.io.fields import splits

Members = dict[str, msgspec.Raw]

_DECODER = msgspec.json.Decoder(Members)
_NULL = msgspec.Raw(b"null")


def members(text: str) -> Members:
    try:
        return _DECODER.decode(text)
    except (msgspec.DecodeError, UnicodeError):  # It is strict about NaN and half an emoji.
        record = json_text.DECODER.decode(text)
        return {_escaped(name).decode(): _raw(value) for name, value in record.items()}


def columns_at(block: bytes, names: Iterable[str]) -> dict[str, pa.Array] | None:
    """A column of JSON for each dotted path that some line has. None if a line is unusual."""
    columns = {}
    try:
        records = _DECODER.decode_lines(block)
        for name in names:
            values = [_look_up(record, name) for record in records]
            if any(value is not None for value in values):
                texts = pa.array(_normalised(values), pa.string())
                columns[name] = pa.ExtensionArray.from_storage(json_text.JSON, texts)
    except (msgspec.DecodeError, UnicodeError):
        return None
    return columns


def _look_up(record: Members, name: str) -> msgspec.Raw | None:
    """As `fields.look_up`, but it opens only the objects on the path."""
    if name in record:
        return record[name]
    for outer, inner in splits(name):
        is_object = outer in record and bytes(record[outer]).startswith(b"{")
        if is_object and (value := _look_up(_DECODER.decode(record[outer]), inner)) is not None:
            return value
    return None


def _normalised(values: Iterable[msgspec.Raw | None]) -> Iterator[bytes]:
    """Spelt as `json_text.encode_value` would, so that it does not matter which path read them."""
    for value in values:
        text = bytes(value or _NULL)
        if b"\\" in text:
            yield json_text.encode_value(json_text.DECODER.decode(text.decode())).encode()
        elif text.startswith((b"{", b"[")):
            yield msgspec.json.format(text, indent=-1)
        else:
            yield text


def _raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(_escaped(json_text.encode_value(value)))


def _escaped(text: str) -> bytes:
    """UTF-8, in which half of a surrogate pair stands as its JSON escape."""
    return text.encode(errors="backslashreplace")
