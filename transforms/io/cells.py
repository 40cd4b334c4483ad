"""Text and lists of labels in a spreadsheet's cells."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from transforms.io.json_text import DECODER

SEPARATOR = ";"
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]").match
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?").fullmatch
_BRACKETED = re.compile(r"\[[^][]*\]|\{[^{}]*\}").fullmatch
_NOT_A_LITERAL = ValueError, SyntaxError, TypeError, RecursionError, MemoryError

_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?+"""
_ITEMS = re.compile(_ITEM).findall
# How NumPy prints an array: ['a' 'b']. Python would read that as the one string 'ab'.
_NUMPY_ARRAY = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))+\s*\]").fullmatch
_NUMPY_SCALAR = re.compile(rf"\b(?:np|numpy)\.\w+\(({_ITEM})\)")  # np.str_('a'), in a list.
_NUMPY_REPR = re.compile(r"array\((\[.*\])(?:,\s*dtype=[^)]*)?\)", re.DOTALL).fullmatch


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # With every cell quoted, a spreadsheet that splits on ; cannot start a formula inside one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def as_cell(text: str | None) -> str:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    if text and _FORMULA(text) and not _NUMBER(text):
        return f"'{text}"
    return text or ""


def from_cell(cell: str) -> str:
    """The text that `as_cell` was given."""
    if cell.startswith("'") and as_cell(cell[1:]) == cell:
        return cell[1:]
    return cell


def label_cell(labels: Sequence[str], separator: str = SEPARATOR) -> str:
    """The cell that reads back as these labels."""
    cell = separator.join(labels)
    if _FORMULA(cell) or labels_in_cell(cell, separator) != (list(labels) or None):
        return json.dumps(labels, ensure_ascii=False)
    return cell


def labels_in_cell(cell: str, separator: str) -> Any:
    """A list or an object as JSON, Python or NumPy writes it, or else the separated labels.

    None for an empty cell, which is an unlabelled document.
    """
    cell = cell.strip()
    if cell.endswith(("]", "}", ")")) and (collection := _collection(cell)) is not None:
        return collection
    parts = cell.split(separator)
    # Spark prints [a, b], and PostgreSQL {a,"b c"}. With no sign of a list, [a] may be a label.
    if _BRACKETED(cell) and (separator != SEPARATOR or len(parts) > 1):
        parts = [part.strip(' "') for part in cell[1:-1].split(separator)]
    return [label for label in map(str.strip, parts) if label] or None


def _collection(cell: str) -> list[Any] | dict[Any, Any] | None:
    if array := _NUMPY_REPR(cell):
        cell = array[1]
    if not cell.startswith(("[", "{", "(")):
        return None
    with suppress(*_NOT_A_LITERAL):
        return DECODER.decode(cell)  # type: ignore[no-any-return]
    cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if _NUMPY_ARRAY(cell):
        cell = f"[{','.join(_ITEMS(cell))}]"
    with suppress(*_NOT_A_LITERAL), warnings.catch_warnings(action="ignore"):
        value = ast.literal_eval(cell)
        if isinstance(value, dict):
            return value
        if isinstance(value, list | tuple | set):
            return list(value)
    return None
