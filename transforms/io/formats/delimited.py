"""CSV and TSV, as spreadsheets and databases save them."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from ssokse.errors import DataError
from ssokse.layout import Format, Quoting
from transforms.io.formats import tables
from transforms.io.formats.csv_rows import Rows
from transforms.io.formats.lines import Lines
from transforms.io.formats.tables import HEADER_SEARCH
from transforms.io.parser import Parser
from transforms.io.records import (
    BATCH_BYTES,
    TOO_LONG,
    Batch,
    undecodable,
)

DELIMITERS = ",;\t|"


def read(stream: BinaryIO, parser: Parser) -> Iterator[Batch]:
    lines = Lines(stream, parser)
    top, size = [], 0
    for line in islice(lines, HEADER_SEARCH):
        top.append(line)
        size += len(line or "")
        if size > BATCH_BYTES or line is None:
            break
    if not any(line is None or line.strip() for line in top):
        return iter(())
    known, place, delimiter = _find_header(top, parser)
    if not known:
        raise _no_header(top, parser)
    header = _cells(top[place], delimiter)
    # A file typed as "id, text" has that space before each cell, and before its quotes.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    # We wrote a review sheet, however the corpus beside it is quoted.
    quoting = Quoting.DOUBLE if tables.is_sheet(header) else parser.layout.quoting
    rows = Rows(lines, parser.file, quoting, delimiter, len(header))
    return tables.read(rows.parse(top[place:], place + 1, spaced), parser)


def has_header(top: Sequence[str], parser: Parser) -> bool:
    """Whether lines that may be prose start a table, beyond doubt."""
    if parser.layout.text_field[0].casefold() not in "".join(top).casefold():
        return False
    known, place, delimiter = _find_header(top, parser)
    tabbed = delimiter == "\t" and "\t" in top[place].strip()
    return known > 1 or (known == 1 and place == 0 and tabbed)


def _find_header(top: Sequence[str | None], parser: Parser) -> tuple[int, int, str]:
    """How many of our fields the likeliest header names, its place and its delimiter."""
    usual = "," if parser.format == Format.CSV else "\t"
    candidates = [
        (*tables.find_header([_cells(line, delimiter) for line in top], parser), delimiter)
        for delimiter in dict.fromkeys(usual + DELIMITERS)
    ]
    return max(candidates, key=lambda each: (each[0], -each[1]))


def _no_header(top: list[str | None], parser: Parser) -> DataError:
    if None in top:
        return DataError(f"{parser.file}, row {len(top)}: {TOO_LONG}")
    whole = "".join(filter(None, top))
    if "\0" in whole or whole != whole.encode(errors="replace").decode():
        return DataError(f"{parser.file}: {undecodable(parser.layout.encoding)}")
    first = next(line for line in top if line and line.strip())
    return tables.no_header(max((_cells(first, each) for each in DELIMITERS), key=len), parser)


def _cells(line: str | None, delimiter: str) -> list[str]:
    return next(csv.reader([(line or "")[:100_000]], delimiter=delimiter), [])
