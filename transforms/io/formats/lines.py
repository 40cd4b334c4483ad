"""Streams of lines, read in bounded memory; fastText's format; and one document a file."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from ssokse.errors import DataError
from ssokse.layout import Layout
from transforms.io.records import BATCH_BYTES, MAX_RECORD_BYTES, TOO_LONG, Parser, Problem, Row

GIVE_UP_BYTES = 8 * MAX_RECORD_BYTES  # A line that runs on this far is not worth skipping.
_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def decoded(stream: BinaryIO, layout: Layout) -> io.TextIOWrapper:
    """Bytes that do not decode become surrogates, for which their own record is rejected."""
    encoding = "utf-8-sig" if layout.utf8 else layout.encoding
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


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


def standard(parser: Parser) -> Parser:
    """For formats that have no field names of their own."""
    layout = Layout(encoding=parser.layout.encoding, keep_field=parser.layout.keep_field)
    return replace(parser, layout=layout)


def labelled_lines(stream: BinaryIO, parser: Parser) -> Iterator[Row]:
    """One document a line, with any `__label__name` words as its labels."""
    for row, line in enumerate(text_lines(stream, parser), 1):
        if line is None:
            yield row, Problem(TOO_LONG, labelled=True)
        elif line.strip():
            labels = _LABEL.findall(line) if "__label__" in line else None
            text = _LABEL.sub("", line) if labels else line
            yield row, {"text": text.strip(), "labels": labels or None}


def text_file(stream: BinaryIO, parser: Parser) -> Iterator[Row]:
    """The whole file as one document, unless it is fastText's training format."""
    start = stream.peek(64).removeprefix(codecs.BOM_UTF8).lstrip()  # type: ignore[attr-defined]
    if start.startswith(b"__label__"):
        yield from labelled_lines(stream, parser)
    else:  # One character past the limit is enough for the record to be refused.
        yield (
            1,
            {"id": parser.file, "text": decoded(stream, parser.layout).read(MAX_RECORD_BYTES + 1)},
        )
