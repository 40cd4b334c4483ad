"""A .txt file: one document, unless it plainly holds many."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from ssokse.errors import DataError
from ssokse.layout import Format
from transforms.io.fields import plain
from transforms.io.formats import delimited, jsonl, lines, tables
from transforms.io.opening import decoded, head_text
from transforms.io.parser import Parser
from transforms.io.records import MAX_RECORD_BYTES, Batch


def read(stream: BinaryIO, parser: Parser) -> Iterator[Batch]:
    start = head_text(stream, parser.layout)
    if start.lstrip().startswith(lines.LABEL_PREFIX):
        return lines.read(stream, parser)
    if not parser.layout.format:  # Excel, for one, names its tab-separated tables .txt.
        top = start.splitlines()[: tables.HEADER_SEARCH]
        if _is_json(start, parser):
            return jsonl.read(stream, replace(parser, format=Format.JSONL), 0, None)
        if delimited.has_header(top, parser):
            return delimited.read(stream, replace(parser, format=Format.TSV))
        if _is_table(top, parser):
            raise DataError(
                f"{parser.file} looks like a table, but no header row names "
                f"{parser.layout.text_field[0]!r}; add one or pass --text-field, or pass "
                "--format text if each file is one document"
            )
    # One character past the limit is enough for the record to be refused.
    text = decoded(stream, parser.layout).read(MAX_RECORD_BYTES + 1)
    return lines.with_standard_names(parser).from_rows([(1, {"id": parser.file, "text": text})])


def _is_json(start: str, parser: Parser) -> bool:
    name = re.escape(parser.layout.text_field[0].split(".")[0])
    return bool(re.match(r'\s*\[?\s*\{\s*"', start) and re.search(rf'"{name}"\s*:', start))


def _is_table(top: list[str], parser: Parser) -> bool:
    """Whether all rows are as wide as the first. Commas count only under a name that we know."""
    known = {plain(parser.id_field), plain(parser.layout.label_field)}
    lines = [line for line in top if line.strip()]
    for delimiter in delimited.DELIMITERS:
        if not lines or delimiter not in lines[0].lstrip():  # A tab that indents does not count.
            continue
        for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_NONE:
            rows = list(csv.reader(lines, delimiter=delimiter, quoting=quoting))
            if len(rows) > 2:
                rows.pop()  # It may be cut short.
            uniform = len(rows) > 1 and len(set(map(len, rows))) == 1
            if uniform and (delimiter == "\t" or known.intersection(map(plain, rows[0]))):
                return True
    return False
