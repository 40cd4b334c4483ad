"""Read pieces of files into Arrow batches."""

import io
import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from ssokse.errors import DataError
from ssokse.layout import Layout
from ssokse.native.arrays import blocks
from transforms.io.formats import delimited, jsonl, lines, parquet
from transforms.io.records import Batch, Parser, Place, Rejection, undecodable
from transforms.io.sources import Piece, compression_of, format_of, splittable
from transforms.io.storage import FILES, File

MAX_ROWS = 8192
# Records read so far, in memory that forked workers share, for a local run's progress bar.
RECORDS_READ = memoryview(mmap.mmap(-1, 8)).cast("q")


class ReadDocuments(beam.PTransform):  # type: ignore[misc]
    """Only descriptions of pieces are shuffled; documents stay on the worker that read them."""

    def __init__(
        self, pieces: Sequence[Piece], layout: Layout, labelled: bool, rows: int = MAX_ROWS
    ) -> None:
        super().__init__()
        self.pieces, self.arguments = pieces, (layout, labelled, rows)

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        return pipeline | beam.Create(self.pieces) | beam.FlatMap(_read_counted, *self.arguments)


def read_piece(
    piece: Piece, layout: Layout, labelled: bool, rows: int = MAX_ROWS
) -> Iterator[Batch]:
    """Every record of the piece, once, as a document or a rejection."""
    for batch in _read_files(piece, Parser(layout, labelled)):
        RECORDS_READ[0] += len(batch.documents) + len(batch.rejected)
        for part in blocks(max(len(batch.documents), 1), rows):
            yield Batch(batch.documents[part], [] if part.start else batch.rejected)


def _read_counted(piece: Piece, layout: Layout, labelled: bool, rows: int) -> Iterator[Batch]:
    number = 0
    for batch in read_piece(piece, layout, labelled, rows):
        Metrics.counter("ssokse", "read").inc(len(batch.documents) + len(batch.rejected))
        Metrics.counter("ssokse", "rejected").inc(len(batch.rejected))
        yield Batch(batch.documents, batch.rejected, Place(piece, number, False))
        number += 1
    nothing = pa.RecordBatch.from_pylist([], Parser(layout, labelled).schema)
    yield Batch(nothing, [], Place(piece, number, True))


def _read_files(piece: Piece, parser: Parser) -> Iterator[Batch]:
    layout, file = parser.layout, piece.files[0]
    path = file.path
    kind = format_of(path, layout)
    if kind == "text":
        yield from _read_texts(piece, lines.standard(parser))
        return
    if not file.size:
        return
    unit = "byte" if kind == "jsonl" and splittable(path, layout) else "row"
    parser = Parser(layout, parser.labelled, path, unit)
    ahead = 0 if kind == "parquet" else piece.end  # Parquet reads only the columns it needs.
    with _opened(file, layout, piece.start, ahead) as stream:
        if kind == "jsonl":
            yield from jsonl.read(stream, parser, piece.start, piece.end)
        elif kind == "parquet":
            yield from parquet.read(stream, parser, piece.start, piece.end)
        elif kind == "lines":
            yield from lines.standard(parser).from_rows(lines.labelled_lines(stream, parser))
        else:
            yield from delimited.read(stream, parser, "\t" if kind == "tsv" else ",")
    if piece.end:
        FILES.check_unchanged(file)


def _read_texts(piece: Piece, parser: Parser) -> Iterator[Batch]:
    def batches() -> Iterator[Batch]:
        for file in piece.files:
            own = Parser(parser.layout, parser.labelled, file.path)
            with _opened(file, parser.layout) as stream:
                yield from own.from_rows(lines.text_file(stream, own))

    return _joined(batches())


def _joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Fewer, larger batches from many that hold a document each."""
    held: list[pa.RecordBatch] = []
    rejected: list[Rejection] = []
    for batch in batches:
        held.append(batch.documents)
        rejected += batch.rejected
        if len(batch.documents) > 1 or batch.documents.nbytes > 1 << 16:
            yield Batch(pa.concat_batches(held), rejected)
            held, rejected = [], []
    yield from [Batch(pa.concat_batches(held), rejected)] if held else []


@contextmanager
def _opened(
    file: File, layout: Layout, start: int = 0, end: int | None = None
) -> Iterator[BinaryIO]:
    path = file.path
    try:
        with FILES.open(file, start, end) as stream:
            if compression := compression_of(path):
                yield io.BufferedReader(pa.CompressedInputStream(stream, compression), 1 << 16)
            else:
                yield stream
    except UnicodeError:
        raise DataError(f"{path}: {undecodable(layout.encoding)}") from None
    except (OSError, EOFError, pa.ArrowException) as error:
        cause = " ".join(str(error).split())
        damaged = "" if getattr(error, "errno", None) else ", which may be truncated or damaged"
        raise DataError(f"cannot read {path}{damaged}: {cause}") from None
