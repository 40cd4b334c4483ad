"""Write scored batches to staged shards, with a receipt for each once it is whole."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import apache_beam as beam
import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from transforms.annotate import Scored
from transforms.io.manifest import Kind, PieceCounts, Receipt, ScoredPiece, Source
from transforms.io.recognition import MARKED_RECORDS, marks, signature
from transforms.io.records import Place, kept_columns
from transforms.io.staging import StagedFile, Staging
from transforms.io.storage import FILES
from transforms.io.writers import WRITERS, Writer


class WriteShards(beam.PTransform):  # type: ignore[misc]
    """Scored batches from `ReadDocuments`, in any order and bundles, to `Receipt`s.

    Batches of a piece that arrive one after the other share a shard. Runners that fuse the steps
    thus write one shard for each piece with no shuffle; any other runner only makes more shards.
    """

    def __init__(self, staging: Staging) -> None:
        super().__init__()
        self.staging = staging

    def expand(self, scored: beam.PCollection) -> beam.PCollection:
        return scored | beam.ParDo(_Write(self.staging))


class _Write(beam.DoFn):  # type: ignore[misc]
    def __init__(self, staging: Staging) -> None:
        self.staging = staging

    def start_bundle(self) -> None:
        self.stretch: _Stretch | None = None

    def process(self, scored: Scored) -> Iterator[Receipt]:
        place = scored.batch.place
        assert place
        if self.stretch and not self.stretch.continues_at(place):
            yield from self._finish()
        self.stretch = self.stretch or _Stretch(self.staging, place)
        self.stretch.add(scored)
        if place.last:
            yield from self._finish(ends_piece=True)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._finish())

    def _finish(self, ends_piece: bool = False) -> list[Receipt]:
        stretch, self.stretch = self.stretch, None
        return [stretch.finish(ends_piece)] if stretch else []


class _Stretch:
    """Consecutive batches of one piece, and the shards that they are being written to."""

    def __init__(self, staging: Staging, first: Place) -> None:
        self.staging, self.piece, self.first_batch = staging, first.piece, first.number
        self.starts_file = not (first.piece.start or first.number)
        self.files: dict[Kind, StagedFile] = {}
        self.writer: Writer | None = None
        self.batches = self.annotated = self.rejected = self.left_out = 0
        self.words = self.unknown_words = 0
        self.statuses, self.labels = Counter[str](), Counter[str]()
        self.first_rejection: str | None = None
        self.marks: list[int] = []

    def continues_at(self, place: Place) -> bool:
        return (place.number, place.piece) == (self.first_batch + self.batches, self.piece)

    def add(self, scored: Scored) -> None:
        documents, annotated = scored.batch.documents, scored.annotated
        if self.starts_file and not self.marks and len(self.piece.files) == 1:
            self.marks = marks(documents[:MARKED_RECORDS], self.piece.files[0])
        self._write_annotations(scored)
        for rejection in scored.batch.rejected:
            self.first_rejection = self.first_rejection or str(rejection)
            fields = "file", "position", "unit", "reason"
            line = json.dumps({name: getattr(rejection, name) for name in fields}) + "\n"
            self._file(Kind.REJECTED, "jsonl").write(line.encode())

        self.batches += 1
        self.annotated += len(documents)
        self.rejected += len(scored.batch.rejected)
        self.words += annotated.words
        self.unknown_words += annotated.unknown_words
        self.statuses.update(_tally(annotated.table["status"]))
        self.labels.update(_tally(annotated.table["labels"].flatten().field("label")))

    def finish(self, ends_piece: bool) -> Receipt:
        if self.writer:
            self.writer.close()
        piece = ScoredPiece(
            files=self._sources(),
            start=self.piece.start,
            end=self.piece.end,
            counts=PieceCounts(self.annotated, self.rejected, self.left_out),
            shards=[file.finish() for file in self.files.values()],
            first_rejection=self.first_rejection,
            marks=self.marks,
        )
        receipt = Receipt(
            name=self.staging.name(self.piece),
            first_batch=self.first_batch,
            batches=self.batches,
            ends_piece=ends_piece,
            piece=piece,
            words=self.words,
            unknown_words=self.unknown_words,
            statuses=dict(self.statuses),
            labels=dict(self.labels),
        )
        if ends_piece and not self.first_batch:  # Should this run fail, the next skips the piece.
            path = f"{self.staging.output}/{self.staging.receipt(self.piece)}"
            FILES.write(path, msgspec.json.encode(receipt))
        Metrics.counter("ssokse", "shards_written").inc(len(self.files))
        return receipt

    def _write_annotations(self, scored: Scored) -> None:
        documents, table, output_format = (
            scored.batch.documents,
            scored.table(),
            self.staging.format,
        )
        if self.staging.only is not None:
            rows = _rows_given(table["labels"], self.staging.only)
            self.left_out += len(documents) - len(rows)
            documents, table = documents.take(rows), table.take(rows)
        if not len(documents):
            return
        if self.writer is None:
            file = self._file(Kind.ANNOTATIONS, output_format)
            self.writer = WRITERS[output_format](cast(BinaryIO, file), self.staging.shape)
        self.writer.write(table, kept_columns(documents))

    def _file(self, kind: Kind, extension: str) -> StagedFile:
        if kind not in self.files:
            stem = self.staging.name(self.piece, self.first_batch)
            self.files[kind] = StagedFile(self.staging.output, kind, stem, extension)
        return self.files[kind]

    def _sources(self) -> list[Source]:
        return [
            Source(
                file.path,
                file.size,
                file.modified,
                signature(file) if self.starts_file else None,
                file.version,
            )
            for file in self.piece.files
        ]


def _rows_given(labels: pa.ListArray, label: str) -> pa.Array:
    return labels.value_parent_indices().filter(pc.equal(labels.flatten().field("label"), label))


def _tally(values: pa.Array) -> dict[str, int]:
    distinct, counts = values.value_counts().flatten()
    return dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))
