"""Streams of lines, read in bounded memory; and fastText's format."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, Self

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


class Lines:
    """Each line with its ending; None for one that is too long."""

    def __init__(self, stream: BinaryIO, parser: Parser) -> None:
        self._text, self._file = decoded(stream, parser.layout), parser.file
        self._held, self._left, self._number = io.StringIO(), 0, 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str | None:
        line = self._held.readline() if self._left else ""
        self._left -= len(line)
        if not line.endswith(("\n", "\r")):
            line += self._text.readline(max(MAX_RECORD_BYTES + 1 - len(line), 0))
        if not line:
            raise StopIteration
        self._number += 1
        if len(line) <= MAX_RECORD_BYTES:
            return line
        if line[-1] not in "\r\n":
            skip_line(self._text, f"{self._file}, row {self._number}")
        return None

    @property
    def rereading(self) -> bool:
        """Whether the next line is from text that was put back."""
        return self._left > 0

    def read_block(self) -> str:
        """A batch's worth of text, which may end within a line."""
        block = self._held.read() + self._text.read(BATCH_BYTES)
        if block.endswith("\r"):  # Its newline may follow.
            block += self._text.readline(BATCH_BYTES)
        self._left = 0
        return block

    def put_back(self, text: str, rows_used: int = 0) -> None:
        """The end of the last block."""
        self._held, self._left = io.StringIO(text, newline=""), len(text)
        self._number += rows_used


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
    for row, line in enumerate(Lines(stream, parser), 1):
        if line is None:
            yield row, Problem(TOO_LONG, labelled=True)
        elif LABEL_PREFIX in line and (labels := _LABEL.findall(line)):
            yield row, {"text": _LABEL.sub("", line).strip(), "labels": labels}
        elif text := line.strip():
            yield row, {"text": text}
