"""Rows of cells under a header, whether a CSV file or a workbook held them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, groupby, islice
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.errors import DataError
from ssokse.layout import Format
from ssokse.native.arrays import Array
from transforms.io.cells import from_cell
from transforms.io.columns import Columns, from_columns
from transforms.io.fields import plain
from transforms.io.formats.lines import with_standard_names
from transforms.io.parser import Parser
from transforms.io.records import Batch, Problem, Record, Row

# A review sheet repeats each id behind these letters, which a spreadsheet leaves as text.
SHEET_KEY, SHEET_PREFIX, SHEET_SUFFIX = "ssokse_key", "id(", ")"
HEADER_SEARCH = 30  # Rows in which the header may stand, under a title or notes.
LONGEST_NAME = 100  # Characters. A longer cell is no column's name.
_PROSE = re.compile(r" [^\s;\[]+ [^;]+").fullmatch  # Several words, after a space.

Cells = tuple[int, list[str] | Problem]  # With the row's number, as a spreadsheet shows it.


class Block(NamedTuple):
    """Many rows, each with all its cells."""

    first_row: int
    columns: list[pa.Array]

    def rows(self) -> Iterator[Cells]:
        cells = zip(*(column.to_pylist() for column in self.columns), strict=True)
        return enumerate(map(list, cells), self.first_row)


class _Records(NamedTuple):
    columns: Columns
    positions: Array


def find_header(top: Sequence[Sequence[str]], parser: Parser) -> tuple[int, int]:
    """How many of our fields the likeliest header names, and its place. (0, 0) if none does."""
    text, wanted = plain(parser.layout.text_field[0]), _wanted(parser)
    best = 0, 0
    for place, cells in enumerate(top):
        names = set(map(plain, cells))
        known = len(names & wanted) if names & {text, SHEET_KEY} else 0
        # Under a row just as wide, a lone "text" may be a value and not a column's name.
        if known == 1 and any(len(above) == len(cells) > 1 and all(above) for above in top[:place]):
            continue
        if known > best[0]:
            best = known, place
    return best


def is_sheet(header: Sequence[str]) -> bool:
    return SHEET_KEY in map(plain, header)


def no_header(first: Sequence[str], parser: Parser) -> DataError:
    name = parser.layout.text_field[0]
    if any(len(cell.split()) > 3 or cell.strip().isdigit() for cell in first):
        return DataError(
            f"{parser.file} needs a header row that names the column {name!r}; its first row "
            f"looks like a record: {', '.join(repr(cell[:40]) for cell in first[:20])}"
        )
    return DataError(
        f"{parser.file} has {parser.lacking(name, first)}, or add a header row if it has none"
    )


def read(rows: Iterator[Cells | Block], parser: Parser) -> Iterator[Batch]:
    """`rows` starts with the header, and has no block among its top rows."""
    (number, header), *top = cast(list[Cells], list(islice(rows, HEADER_SEARCH + 1)))
    if isinstance(header, Problem):
        raise DataError(f"{parser.file}, row {number}: {header.reason}")
    named = parser.named_fields
    if is_sheet(header):
        layout = replace(with_standard_names(parser).layout, id_field=SHEET_KEY, empty_labels=None)
        parser = replace(parser, layout=layout, sheet=True)
        named -= set(layout.keep_field)
    table = _Table(header, parser)
    # A sheet has a text and labels, under its own names for them.
    found = named if parser.sheet else named.intersection(table.places)
    habits = _Habits.of([x for _, x in top if isinstance(x, list) and any(x)], table)
    records = _records(chain(top, rows), table, habits)
    for batch in _batches(records, parser):
        yield replace(batch, found=batch.found | found)


def _batches(records: Iterator[Row | _Records], parser: Parser) -> Iterator[Batch]:
    for in_columns, run in groupby(records, lambda each: isinstance(each, _Records)):
        if in_columns:
            for columns, positions in cast(Iterator[_Records], run):
                yield from from_columns(columns, parser, positions)
        else:
            yield from parser.from_rows(cast(Iterator[Row], run))


def _records(
    rows: Iterable[Cells | Block], table: "_Table", habits: "_Habits"
) -> Iterator[Row | _Records]:
    for each in rows:
        if isinstance(each, Block) and (whole := table.records(each)):
            yield whole
            continue
        for number, cells in each.rows() if isinstance(each, Block) else [each]:
            if isinstance(cells, Problem):
                yield number, cells._replace(labelled=bool(table.label_places))
            elif table.is_header(cells):  # Joined files may order their columns differently.
                table = _Table(cells, table.parser)
            elif not table.is_blank(cells) and (record := table.record(cells, habits)):
                yield number, record


class _Habits(NamedTuple):
    """What a table's top rows all do, which in one row alone would be a mistake."""

    length: int | None  # Some programs end every row but the header with a delimiter.
    spaced_labels: bool  # Some people type a space after each comma.

    @classmethod
    def of(cls, top: list[list[str]], table: "_Table") -> "_Habits":
        lengths = {len(cells) for cells in top}
        labels = list(filter(str.strip, map(table.label_after_text, top)))
        spaced = all(cell.startswith(" ") for cell in labels)
        overflow = any(cell.strip() for cells in top for cell in cells[table.length :])
        uniform = len(top) > 1 and len(lengths) == 1 and not overflow
        length = lengths.pop() if uniform else None
        if length == table.length + 1:
            table.refuse_unnamed_index(top)
        return cls(length, spaced)


class _Table:
    def __init__(self, header: list[str], parser: Parser) -> None:
        self.parser, self.length = parser, len(header)
        self.places = parser.find_columns(header)
        parser.require(self.places, header)
        self.label_places = [self.places[n] for n in parser.label_fields if n in self.places]
        self.width = max(place for place, name in enumerate(header, 1) if name.strip())
        self.names = set(map(plain, header)) - {""}
        self.text_name = plain(parser.layout.text_field[0])
        if parser.layout.keep_all_fields:
            self.places = self._every_column(header)

    def is_header(self, cells: list[str]) -> bool:
        short = "".join([cell for cell in cells if len(cell) < LONGEST_NAME])
        if self.text_name not in short.casefold():  # A quick way out for almost every row.
            return False
        names = set(map(plain, cells)) - {""}
        if self.text_name not in names:
            return False
        return names == self.names or len(names & self.names & _wanted(self.parser)) > 1

    def is_blank(self, cells: list[str]) -> bool:
        if self.length == 1 and cells == [""] and self.parser.format != Format.XLSX:
            return False  # An empty text, which its writer quoted to tell it from a blank line.
        return not any(map(str.strip, cells))

    def refuse_unnamed_index(self, top: list[list[str]]) -> None:
        """R, and pandas if asked, write an index before each row but leave it out of the header.

        If the last column is empty, only where the text stands tells that from a final delimiter.
        """
        name = self.parser.layout.text_field[-1]
        if (place := self.places.get(name)) is None or self.parser.format == Format.XLSX:
            return
        own, following = (sum(len(cells[n].split()) for cells in top) for n in (place, place + 1))
        if following > own:
            raise DataError(
                f"{self.parser.file}: each row has one cell more than the header, and the text "
                f"seems to stand after the column {name!r}; if the rows start with an index, name "
                "it in the header, and if they only end with a delimiter, end the header with one"
            )

    def label_after_text(self, cells: list[str]) -> str:
        """The label cell, if a comma in the text would shift the text's end into it."""
        parser = self.parser
        place = self.places.get(parser.layout.text_field[-1], -2) + 1
        follows = parser.format == Format.CSV and self.label_places[:1] == [place]
        return cells[place] if follows and place < len(cells) else ""

    def record(self, cells: list[str], habits: _Habits) -> Record | None:
        parser = self.parser
        if parser.format == Format.XLSX:  # No delimiter can have shifted its cells.
            cells = cells[: self.length] + [""] * (self.length - len(cells))
        extra = cells[self.length :]
        is_padding = len(cells) == habits.length and not "".join(extra).strip()
        if len(cells) < self.width or (extra and not is_padding):
            # A stray delimiter shifts the cells, so labels may be counted from either end.
            near = [n + shift for n in self.label_places for shift in (0, len(cells) - self.length)]
            labelled = any(cells[n].strip() for n in near if 0 <= n < len(cells))
            return Problem(f"the row has {len(cells)} cells and the header {self.width}", labelled)
        label = self.label_after_text(cells)
        if _PROSE(label) and (extra or not habits.spaced_labels):
            reason = f"the label {label[:60]!r} looks like the end of the text; quote a text that "
            return Problem(reason + "has a comma, or remove the space before the label", True)
        record = {name: cells[place] for name, place in self.places.items() if place < len(cells)}
        if not record.get(parser.id_field):
            record.pop(parser.id_field, None)
        elif parser.sheet:
            key = record[SHEET_KEY].strip()
            record[SHEET_KEY] = key.removeprefix(SHEET_PREFIX).removesuffix(SHEET_SUFFIX)
        if parser.sheet:
            record["text"] = from_cell(record["text"])
            if parser.labelled and not any(cells[n].strip() for n in self.label_places):
                return None  # An unfilled row is only a copy of a document in the corpus.
        return record

    def records(self, block: Block) -> _Records | None:
        """What `record` gives for each row, or None if a row needs a look of its own."""
        parser, cells = self.parser, block.columns
        if parser.labelled or parser.sheet or parser.layout.keep_all_fields:
            return None
        if len(cells) != self.length:
            return None
        short = [pc.less(pc.binary_length(column), LONGEST_NAME) for column in cells]
        blank = (pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)) for column in cells)
        suspects = set(np.flatnonzero(reduce(pc.and_, blank)).tolist())
        name = parser.layout.text_field[0].strip()
        for column, rows in zip(cells, map(np.flatnonzero, short), strict=True):
            named = pc.match_substring(column.take(rows), name, ignore_case=True)
            suspects.update(rows[named.to_numpy(False)].tolist())
        for row in suspects:
            own = [column[row].as_py() for column in cells]
            if self.is_header(own) or self.is_blank(own):
                return None
        columns = {name: cells[place] for name, place in self.places.items()}
        if (ids := columns.get(parser.id_field)) is not None:
            columns[parser.id_field] = pc.if_else(pc.equal(ids, ""), None, ids)
        return _Records(columns, block.first_row + np.arange(len(cells[0])))

    def _every_column(self, header: list[str]) -> dict[str, int]:
        names = [cell.strip() or f"column_{n}" for n, cell in enumerate(header[: self.width], 1)]
        for name, place in self.places.items():
            names[place] = name
        for name in names:
            if names.count(name) > 1:
                raise DataError(f"{self.parser.file} has several columns named {name!r}")
        return {name: place for place, name in enumerate(names)}


def _wanted(parser: Parser) -> set[str]:
    return {SHEET_KEY, *map(plain, parser.fields), plain(parser.layout.label_field)}
