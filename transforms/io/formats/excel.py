"""Excel workbooks, a row at a time."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import Any, BinaryIO

from ssokse.errors import DataError
from transforms.io.formats import tables
from transforms.io.parser import Parser
from transforms.io.records import Batch

MAX_UNPACKED_BYTES = 1 << 30  # A workbook's strings are one table, which must fit in memory.
_DAMAGED = zipfile.BadZipFile, zlib.error, KeyError, SyntaxError  # The last is XML's.


def read(stream: BinaryIO, parser: Parser) -> Iterator[Batch]:
    import openpyxl  # Slow to import, and most runs read no workbook.

    try:
        if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
            raise DataError(
                f"{parser.file} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB; "
                "save it as CSV"
            )
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        if found := _find_table(workbook.worksheets, parser):
            sheet, header = found
            yield from tables.read(islice(enumerate(_rows(sheet), 1), header, None), parser)
    except _DAMAGED as error:
        raise DataError(f"{parser.file} is not a whole Excel workbook: {error}") from None


def _find_table(sheets: list[Any], parser: Parser) -> tuple[Any, int] | None:
    """The one sheet that has a header, and the header's place. None if all are empty."""
    if wanted := parser.layout.worksheet:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        if not (sheets := [sheet for sheet in sheets if sheet.title == wanted]):
            raise DataError(f"{parser.file} has no worksheet {wanted!r} (found: {titles})")
    found, filled = [], list[list[str]]()
    for sheet in sheets:
        top = list(islice(_rows(sheet), tables.HEADER_SEARCH))
        filled += filter(any, top)
        known, place = tables.find_header(top, parser)
        if known:
            found.append((sheet, place))
    if len(found) > 1:
        titles = ", ".join(repr(sheet.title) for sheet, _ in found)
        raise DataError(f"{parser.file} has documents in {titles}; choose with --worksheet")
    if filled and not found:
        raise tables.no_header(filled[0], parser)
    return found[0] if found else None


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    for row in sheet.iter_rows():
        yield [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    """The cell as text, as saving the sheet as CSV would have it."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return str(unescape(value))  # A carriage return is stored as _x000D_.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and value == int(value):
        padded = set(cell.number_format) == {"0"}  # 7 in the format 000 shows as 007.
        return str(int(value)).zfill(len(cell.number_format) if padded else 0)
    return str(value)
