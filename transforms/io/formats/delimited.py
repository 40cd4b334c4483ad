"""CSV and TSV, as spreadsheets save them."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, BinaryIO

from ssokse.errors import DataError
from transforms.io.formats.lines import standard, text_lines
from transforms.io.records import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    TOO_LONG,
    Batch,
    Parser,
    Problem,
    Row,
    plain,
    undecodable,
)

# A review sheet repeats each id behind these letters, which a spreadsheet leaves as text.
SHEET_KEY, SHEET_PREFIX, SHEET_SUFFIX = "ssokse_key", "id(", ")"
HEADER_SEARCH = 30  # Lines in which the header may stand, under a title or notes.


def read(stream: BinaryIO, parser: Parser, delimiter: str) -> Iterator[Batch]:
    lines = text_lines(stream, parser)
    top, size = [], 0
    for line in islice(lines, HEADER_SEARCH):
        top.append(line)
        if (size := size + len(line or "")) > BATCH_BYTES or line is None:
            break
    if not any(line is None or line.strip() for line in top):
        return iter(())
    row, delimiter, sheet = _find_header(top, parser, delimiter)
    if sheet:  # Its columns have our names, whatever the corpus calls its own.
        separator = parser.layout.label_separator
        layout = replace(standard(parser).layout, id_field=SHEET_KEY, label_separator=separator)
        parser = replace(parser, layout=layout)
    parser = replace(parser, cells=True)
    # A file typed as "id, text" has that space before each cell, and before its quotes.
    spaced = all(cell.startswith(" ") for cell in _cells(top[row], delimiter)[1:] or [""])
    dialect = {"delimiter": delimiter, "skipinitialspace": spaced}
    records = _records(chain(top[row:], lines), parser.file, dialect, row + 1)
    return parser.from_rows(_rows(records, parser, sheet))


def _find_header(top: list[str | None], parser: Parser, usual: str) -> tuple[int, str, bool]:
    """The header's place and delimiter, and whether it heads a review sheet."""
    text = plain(parser.layout.text_field[0])
    wanted = {SHEET_KEY, *map(plain, parser.fields), plain(parser.layout.label_field)}
    best, found = 0, None
    tables = {each: [_cells(line, each) for line in top] for each in dict.fromkeys(usual + ",;\t|")}
    for row in range(len(top)):
        for delimiter, table in tables.items():
            names = set(map(plain, table[row]))
            known = len(names & wanted) if names & {text, SHEET_KEY} else 0
            # Under a row just as wide, a lone "text" may be a value and not a column's name.
            if known == 1 and any(
                len(above) == len(table[row]) > 1 and all(above) for above in table[:row]
            ):
                continue
            if known > best:
                best, found = known, (row, delimiter, SHEET_KEY in names)
    if found:
        return found
    if None in top:
        raise DataError(f"{parser.file}, row {len(top)}: {TOO_LONG}")
    whole = "".join(filter(None, top))
    if "\0" in whole or whole != whole.encode(errors="replace").decode():
        raise DataError(f"{parser.file}: {undecodable(parser.layout.encoding)}")
    first = [next((cells for cells in table if any(cells)), []) for table in tables.values()]
    header = max(first, key=len)
    raise parser.missing(parser.layout.text_field[0], header)


def _cells(line: str | None, delimiter: str) -> list[str]:
    return next(csv.reader([(line or "")[:100_000]], delimiter=delimiter), [])


def _records(
    lines: Iterator[str | None], file: str, dialect: dict[str, Any], row: int
) -> Iterator[tuple[int, list[str] | Problem]]:
    """Numbered as a spreadsheet numbers its rows."""
    taken = size = 0  # Of the record being parsed.
    ended = False

    def feed() -> Iterator[str]:
        nonlocal taken, size, ended
        for line in lines:
            taken, size = taken + 1, size + (MAX_RECORD_BYTES + 1 if line is None else len(line))
            if size > MAX_RECORD_BYTES and taken > 1:
                raise DataError(f"{file}, row {row}: {TOO_LONG}; is a quote left unclosed?")
            yield line or ""
        ended = True

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader = csv.reader(feed(), strict=True, **dialect)
    while True:
        taken = size = 0
        try:
            if (cells := next(reader, None)) is None:
                return
            yield row, Problem(TOO_LONG, True) if size > MAX_RECORD_BYTES else cells
        except csv.Error as error:
            if taken > 1 or ended:  # It has swallowed other records, and there is no way back.
                raise DataError(f"{file}, row {row}: a quote is opened and not closed") from None
            yield row, Problem(f"the row's quotes are malformed: {error}", True)
        row += 1


def _rows(
    records: Iterator[tuple[int, list[str] | Problem]], parser: Parser, sheet: bool
) -> Iterator[Row]:
    row, header = next(records)
    if isinstance(header, Problem):
        raise DataError(f"{parser.file}, row {row}: {header.reason}")
    places = parser.find_columns(header)
    label_places = [places[name] for name in parser.label_fields if name in places]
    width = max(n for n, name in enumerate(header, 1) if name.strip())
    for row, cells in records:
        if isinstance(cells, Problem):
            yield row, cells._replace(labelled=bool(label_places))
        elif (cells == header and width > 1) or not any(map(str.strip, cells)):
            continue
        elif len(cells) < width or any(map(str.strip, cells[len(header) :])):
            # A stray delimiter shifts the cells, so labels may be counted from either end.
            near = [n + shift for n in label_places for shift in (0, len(cells) - len(header))]
            labelled = any(cells[n].strip() for n in near if 0 <= n < len(cells))
            yield row, Problem(f"the row has {len(cells)} cells and the header {width}", labelled)
        else:
            record = {name: cells[place] for name, place in places.items()}
            if not record.get(parser.id_field):
                record.pop(parser.id_field, None)
            elif sheet:
                record[SHEET_KEY] = (
                    record[SHEET_KEY].strip().removeprefix(SHEET_PREFIX).removesuffix(SHEET_SUFFIX)
                )
            # A sheet's unfilled rows are only copies of documents in the corpus.
            if not (sheet and parser.labelled) or any(cells[n].strip() for n in label_places):
                yield row, record
