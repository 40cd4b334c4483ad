"""Read pieces of files into Arrow batches."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import replace

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from ssokse.layout import Layout
from ssokse.native.arrays import blocks
from ssokse.native.threads import read_ahead
from transforms.io.parser import Parser
from transforms.io.reading import read_batches
from transforms.io.records import Batch, Place
from transforms.io.sources import Piece

MAX_ROWS = 8192  # In a batch, whose scores for every label must fit in memory.
# Records read so far, in memory that forked workers share, for a local run's progress bar.
RECORDS_READ = memoryview(mmap.mmap(-1, 8)).cast("q")


class ReadDocuments(beam.PTransform):  # type: ignore[misc]
    """Only descriptions of pieces are shuffled; documents stay on the worker that read them.

    With `ahead`, a thread of its own reads while the next steps work.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        layout: Layout,
        labelled: bool,
        rows: int = MAX_ROWS,
        ahead: bool = False,
    ) -> None:
        super().__init__()
        self.pieces, self.arguments = pieces, (layout, labelled, rows, ahead)

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        return pipeline | beam.Create(self.pieces) | beam.FlatMap(_read_counted, *self.arguments)


def read_piece(
    piece: Piece, layout: Layout, labelled: bool, rows: int = MAX_ROWS
) -> Iterator[Batch]:
    """Every record of the piece, once, in batches of at most `rows` documents."""
    for batch in read_batches(piece, layout, labelled):
        RECORDS_READ[0] += len(batch.documents) + len(batch.rejected)
        for part in blocks(max(len(batch.documents), 1), rows):
            rejected = [] if part.start else batch.rejected
            yield replace(batch, documents=batch.documents[part], rejected=rejected)


def _read_counted(
    piece: Piece, layout: Layout, labelled: bool, rows: int, ahead: bool
) -> Iterator[Batch]:
    number, batches = 0, read_piece(piece, layout, labelled, rows)
    for batch in read_ahead(batches) if ahead else batches:
        Metrics.counter("ssokse", "read").inc(len(batch.documents) + len(batch.rejected))
        Metrics.counter("ssokse", "rejected").inc(len(batch.rejected))
        yield replace(batch, place=Place(piece, number, False))
        number += 1
    nothing = pa.RecordBatch.from_pylist([], Parser(layout, labelled).schema)
    yield Batch(nothing, [], Place(piece, number, True))
