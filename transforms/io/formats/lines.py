"""Streams of lines, read in bounded memory; and fastText's format."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from ssokse.errors import DataError
from ssokse.layout import Layout
from transforms.io.opening import decoded
from transforms.io.parser import Parser
from transforms.io.records import BATCH_BYTES, MAX_RECORD_BYTES, TOO_LONG, Batch, Problem, Row

GIVE_UP_BYTES = 8 * MAX_RECORD_BYTES  # A line that runs on this far is not worth skipping.
LABEL_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){LABEL_PREFIX}(\S+)")


def skip_line(stream: BinaryIO | io.TextIOWrapper, where: str) -> int:
    """Pass over the rest of a line that is too long, and say how much that was."""
    skipped = 0
    while part := stream.readline(BATCH_BYTES):
        skipped += len(part)
        if part[-1:] in ("\n", "\r", b"\n"):
            break
        if skipped > GIVE_UP_BYTES:
            raise DataError(f"{where}: {TOO_LONG}, and shows no sign of ending")
    return skipped


def text_lines(stream: BinaryIO, parser: Parser) -> Iterator[str | None]:
    """Each line with its ending; None for one that is too long."""
    text = decoded(stream, parser.layout)
    for row, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES + 1), ""), 1):
        if len(line) <= MAX_RECORD_BYTES:
            yield line
            continue
        if line[-1] not in "\r\n":
            skip_line(text, f"{parser.file}, row {row}")
        yield None


def with_standard_names(parser: Parser) -> Parser:
    """For records whose fields we name ourselves, whatever the rest of the corpus calls them."""
    layout = replace(
        parser.layout,
        id_field=None,
        text_field=Layout.text_field,
        label_field=Layout.label_field,
        not_label_field=Layout.not_label_field,
        label_columns=(),
    )
    return replace(parser, layout=layout)


def read(stream: BinaryIO, parser: Parser) -> Iterator[Batch]:
    """One document a line, with any `__label__name` words as its labels."""
    return with_standard_names(parser).from_rows(_rows(stream, parser))


def _rows(stream: BinaryIO, parser: Parser) -> Iterator[Row]:
    for row, line in enumerate(text_lines(stream, parser), 1):
        if line is None:
            yield row, Problem(TOO_LONG, labelled=True)
        elif LABEL_PREFIX in line and (labels := _LABEL.findall(line)):
            yield row, {"text": _LABEL.sub("", line).strip(), "labels": labels}
        elif text := line.strip():
            yield row, {"text": text}
