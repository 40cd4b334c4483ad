"""The rows of a CSV or TSV file, with a guard against quotes that would swallow some."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ssokse.errors import DataError
from ssokse.layout import Quoting
from transforms.io.formats.csv_blocks import plain_rows
from transforms.io.formats.lines import Lines
from transforms.io.formats.tables import HEADER_SEARCH, Block, Cells
from transforms.io.records import MAX_RECORD_BYTES, TOO_LONG, Problem

# Spark escapes only quotes and backslashes, and `csv` would drop the one in C:\temp or \N too.
_BACKSLASH = re.compile(r'(\\["\\])|\\')


class Rows:
    """Python's `csv`, with an eye on the lines that it takes for each row."""

    def __init__(
        self,
        lines: Lines,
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

    def parse(self, top: list[str | None], first_row: int, spaced: bool) -> Iterator[Cells | Block]:
        """`top` has the lines that have been read already, from the header on."""
        dialect: dict[str, Any] = {"delimiter": self.delimiter, "skipinitialspace": spaced}
        if self.quoting == Quoting.NONE:
            dialect["quoting"] = csv.QUOTE_NONE
        elif self.quoting == Quoting.BACKSLASH:
            dialect["escapechar"] = "\\"
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        reader = csv.reader(self._feed(top), strict=True, **dialect)
        self.row = first_row
        in_blocks = not spaced and self.quoting != Quoting.BACKSLASH
        while True:
            if in_blocks and self.row > first_row + HEADER_SEARCH and not self.lines.rereading:
                yield from self._blocks()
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

    def _blocks(self) -> Iterator[Block]:
        """Many rows at once, up to one that needs `csv`, which then reads the block's rest."""
        quoted, stopped = self.quoting != Quoting.NONE, False
        while not stopped:
            text = self.lines.read_block()
            # Until the writer has shown that it quotes, every quote is evidence.
            if not (self.quoting or self.writer_quotes or '"' not in text) or not _is_valid(text):
                return self.lines.put_back(text)
            data = text.encode()
            columns, bounds, doubtful, stopped = plain_rows(
                data, self.delimiter, self.width, quoted
            )
            self.lines.put_back(data[bounds[-1] :].decode(), len(bounds) - 1)
            if len(bounds) == 1:
                return
            first = self.row
            for row in () if self.quoting else doubtful.tolist():
                source = io.StringIO(data[bounds[row] : bounds[row + 1]].decode(), newline="")
                self.row, self.taken = first + row, list(source)
                self._check_quotes(cells=[])  # They could only show what is known already.
            self.row = first + len(bounds) - 1
            yield Block(first, columns)

    def _feed(self, top: list[str | None]) -> Iterator[str]:
        for line in chain(top, self.lines):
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


def _is_valid(text: str) -> bool:
    """False if it has surrogates, which stand for bytes that did not decode."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeError:
        return False
