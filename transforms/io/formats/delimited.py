"""CSV and TSV, as spreadsheets and databases save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

from ssokse.errors import DataError
from ssokse.layout import Format, Quoting
from transforms.io.formats import tables
from transforms.io.formats.lines import text_lines
from transforms.io.formats.tables import HEADER_SEARCH, Cells
from transforms.io.parser import Parser
from transforms.io.records import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    TOO_LONG,
    Batch,
    Problem,
    undecodable,
)

DELIMITERS = ",;\t|"
# Spark escapes only quotes and backslashes, and `csv` would drop the one in C:\temp or \N too.
_BACKSLASH = re.compile(r'(\\["\\])|\\')


def read(stream: BinaryIO, parser: Parser) -> Iterator[Batch]:
    lines = text_lines(stream, parser)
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
    rows = _Rows(chain(top[place:], lines), parser.file, quoting, delimiter, len(header))
    return tables.read(rows.parse(place + 1, spaced), parser)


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


class _Rows:
    """Python's `csv`, with an eye on the lines that it takes for each row."""

    def __init__(
        self,
        lines: Iterator[str | None],
        file: str,
        quoting: str | None,
        delimiter: str,
        width: int,
    ) -> None:
        self.lines, self.file, self.quoting = lines, file, quoting
        self.delimiter, self.width = delimiter, width
        # The first cell that may hold rows, and what the other rows show of the table's writer.
        self.doubt: DataError | None = None
        self.writer_quotes = self.bare_quote = False
        self.row, self.taken, self.size, self.ended = 0, list[str](), 0, False

    def parse(self, first_row: int, spaced: bool) -> Iterator[Cells]:
        dialect: dict[str, Any] = {"delimiter": self.delimiter, "skipinitialspace": spaced}
        if self.quoting == Quoting.NONE:
            dialect["quoting"] = csv.QUOTE_NONE
        elif self.quoting == Quoting.BACKSLASH:
            dialect["escapechar"] = "\\"
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        reader = csv.reader(self._feed(), strict=True, **dialect)
        self.row = first_row
        while True:
            self.taken, self.size = [], 0
            try:
                cells = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                if len(self.taken) > 1 or self.ended:  # It has swallowed rows, with no way back.
                    raise self._error(
                        f"a quote is opened and not closed; {self._advice()}"
                    ) from None
                self.bare_quote = True
                yield (
                    self.row,
                    Problem(f"the row's quotes are malformed: {error}; {self._advice()}"),
                )
            else:
                if not self.quoting:
                    self._check_quotes(cells)
                yield self.row, Problem(TOO_LONG) if self.size > MAX_RECORD_BYTES else cells
            self.row += 1
        if self.doubt and (self.bare_quote or not self.writer_quotes):
            raise self.doubt

    def _feed(self) -> Iterator[str]:
        for line in self.lines:
            self.size += MAX_RECORD_BYTES + 1 if line is None else len(line)
            self.taken.append(line := line or "")
            if self.size > MAX_RECORD_BYTES and len(self.taken) > 1:
                raise self._error(f"{TOO_LONG}; is a quote left unclosed?")
            if self.quoting == Quoting.BACKSLASH:
                line = _BACKSLASH.sub(lambda found: found[1] or "\\\\", line)
            yield line
        self.ended = True

    def _check_quotes(self, cells: list[str]) -> None:
        """Two stray quotes look just like a quoted cell, and would swallow the rows between them.

        A row that is too short to tell by is left to the rest of the table.
        """
        if '"' not in self.taken[0]:
            return
        lines = [line for line in self.taken if line.strip()]
        if len(self.taken) == 1 or not self._look_like_rows(lines):
            row = "".join(self.taken)
            marks = self.delimiter, '"', "\n"
            self.writer_quotes |= any(mark in cell for cell in cells for mark in marks)
            self.bare_quote |= any('"' in c and c.replace('"', '""') not in row for c in cells)
            return
        error = self._error(
            f"a quote opens a cell that runs over {len(self.taken)} lines, which look like rows of "
            "their own; pass --quoting none if quotes are only text, or --quoting double if they "
            "are one cell"
        )
        if self.width > 1 and (self.delimiter == "\t" or len(lines) * self.width > 4):
            raise error
        self.writer_quotes |= self.doubt is not None  # Stray quotes seldom pair up twice.
        self.doubt = self.doubt or error

    def _look_like_rows(self, lines: list[str]) -> bool:
        """Whether a row's lines, with no regard to quotes, are each as wide as the table."""
        if self.width > 1 and self.delimiter == "\t":
            # Text seldom holds a tab, so most lines are evidence enough.
            whole = [line.count("\t") == self.width - 1 for line in lines]
            if sum(whole) > len(lines) / 2:
                return True
            # Rows may leave out their last cells, if those are empty.
            rest = [0 < line.lstrip().count("\t") < self.width for line in lines[1:]]
            return whole[0] and sum(rest) > len(rest) / 2
        if "".join(lines).count('"') > 2:
            return False  # Whatever wrote it knows about quotes.
        if self.width == 1:
            return not any(self.delimiter in line for line in lines)
        # In prose a space follows a comma, and in 1,000 three digits do.
        bare = re.compile(rf"{re.escape(self.delimiter)}(?! |(?<=\d,)\d{{3}}\b(?!,))")
        return all(len(bare.findall(line)) == self.width - 1 for line in lines)

    def _advice(self) -> str:
        if self.quoting != Quoting.BACKSLASH and '\\"' in self.taken[0]:
            return 'if a quote is written \\" as by Spark, pass --quoting backslash'
        return "if no cell is quoted, pass --quoting none"

    def _error(self, reason: str) -> DataError:
        return DataError(f"{self.file}, row {self.row}: {reason}")
