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

SEPARATOR = ";"
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]").match
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?").fullmatch
_NOT_A_LIST = ValueError, SyntaxError, TypeError, RecursionError, MemoryError


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # With every cell quoted, a spreadsheet that splits on ; cannot start a formula inside one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def as_cell(text: str | None) -> str:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    return f"'{text}" if text and _FORMULA(text) and not _NUMBER(text) else text or ""


def label_cell(labels: Sequence[str], separator: str = SEPARATOR) -> str:
    """The cell that reads back as these labels."""
    cell = separator.join(labels)
    if _FORMULA(cell) or any(separator in x or x != x.strip() or x.startswith("[") for x in labels):
        return json.dumps(labels, ensure_ascii=False)
    return cell


def labels_in_cell(cell: str, separator: str) -> list[Any] | None:
    """None for an empty cell, which is an unlabelled document."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(*_NOT_A_LIST):
            return list(json.loads(cell))
        with suppress(*_NOT_A_LIST), warnings.catch_warnings(action="ignore"):
            return list(ast.literal_eval(cell))  # As pandas writes a list.
    return [label for label in map(str.strip, cell.split(separator)) if label] or None
