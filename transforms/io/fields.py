"""Find a field by its name: in a nested record, in a header, or in the names of folders."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from ssokse.layout import Layout

ABSENT: Any = object()  # Unlike None, which is a field that is there and null.
_PARTITION = re.compile(r"(?<=/)([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def as_mapping(record: Any) -> Mapping[str, Any]:
    """The fields of a dict, a named tuple or a `beam.Row`. Anything else has none."""
    if isinstance(record, Mapping):
        return record
    return record._asdict() if hasattr(record, "_asdict") else {}


def look_up(record: Any, name: str) -> Any:
    """The value at a dotted path, or ABSENT. A key that itself holds the dot wins."""
    record = as_mapping(record)
    if name in record:
        return record[name]
    for outer, inner in splits(name):
        if (value := look_up(record.get(outer), inner)) is not ABSENT:
            return value
    return ABSENT


def value_of(record: Any, name: str) -> Any:
    """The value at a dotted path, or None."""
    value = look_up(record, name)
    return None if value is ABSENT else value


def look_up_column(columns: Mapping[str, pa.Array], name: str) -> pa.Array | None:
    """`look_up` for Arrow's columns, whose nested records are structs."""
    if name in columns:
        return columns[name]
    for outer, inner in splits(name):
        if outer in columns and pa.types.is_struct(kind := columns[outer].type):
            members = {each.name: pc.struct_field(columns[outer], each.name) for each in kind}
            if (column := look_up_column(members, inner)) is not None:
                return column
        elif outer in columns and pa.types.is_map(columns[outer].type):
            return pc.map_lookup(columns[outer], inner, "last")
    return None


def outer_names(names: Iterable[str]) -> set[str]:
    """Every top-level field that may hold one of these."""
    return {outer for name in names for outer, _ in [(name, ""), *splits(name)]}


def plain(name: str) -> str:
    """A column's name, without what spreadsheets and people add to it."""
    return name.strip().strip('\ufeff"').casefold()


def partitions(path: str) -> dict[str, str | None]:
    """The columns that Hive, Spark and Arrow keep in folders' names, such as day=monday."""
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value)
        for name, value in _PARTITION.findall(path)
    }


def named_fields(layout: Layout, labelled: bool) -> dict[str, str]:
    """Each field that a flag names, with that flag. Some record must have it."""
    flags = {"--keep-field": layout.keep_field}
    if len(layout.text_field) > 1:  # A record that has none of them is rejected anyway.
        flags["--text-field"] = layout.text_field
    if labelled:
        flags["--label-columns"] = layout.label_columns
        if layout.label_field != Layout.label_field:
            flags["--label-field"] = (layout.label_field,)
        if layout.not_label_field != Layout.not_label_field:
            flags["--not-label-field"] = (layout.not_label_field,)
    return {name: flag for flag, names in flags.items() for name in names}


def splits(name: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a path in two at a dot, the longest first part first."""
    at = len(name)
    while (at := name.rfind(".", 0, at)) > 0:
        yield name[:at], name[at + 1 :]
