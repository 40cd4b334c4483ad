"""Write one staged shard for each piece of input, and a receipt once it is whole."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from transforms.annotate import Scored
from transforms.io.records import KEPT
from transforms.io.sources import Piece, signature
from transforms.io.storage import FILES
from transforms.io.writers import WRITERS, Writer

WORK = "_work"
KINDS = ("annotations", "rejected")


@dataclass(frozen=True)
class Staging:
    """Where one run's shards go. A run that follows a failed one has the same names."""

    output: str
    generation: int  # One more than that of the manifest which the run found.
    recipe: str  # A digest of the model and of every setting that shapes a shard.
    format: str

    def name(self, piece: Piece) -> str:
        identity = json.dumps([self.recipe, piece.files, piece.start, piece.end]).encode()
        return f"part-{self.generation:05d}-{hashlib.sha256(identity).hexdigest()[:16]}"

    def receipt(self, piece: Piece) -> str:
        return f"{WORK}/{self.name(piece)}.json"


@dataclass
class Receipt:
    files: list[list[Any]]  # Each one's path, size, modification time and signature.
    start: int
    end: int | None
    shards: dict[str, dict[str, Any]] = field(default_factory=dict)  # By kind: path, staged, bytes.
    counts: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    first_rejection: str | None = None


class WriteShards(beam.PTransform):  # type: ignore[misc]
    """Scored batches, straight from `ReadDocuments` with no shuffle between, to `Receipt`s."""

    def __init__(self, staging: Staging) -> None:
        super().__init__()
        self.staging = staging

    def expand(self, scored: beam.PCollection) -> beam.PCollection:
        return scored | beam.ParDo(_Write(self.staging))


class _Write(beam.DoFn):  # type: ignore[misc]
    def __init__(self, staging: Staging) -> None:
        self.staging = staging

    def start_bundle(self) -> None:
        self.shard: _Shard | None = None

    def process(self, scored: Scored) -> Iterator[Receipt]:
        assert scored.batch.place
        piece, number, last = scored.batch.place
        shard = self.shard = self.shard or _Shard(self.staging, piece)
        if (piece, number) != (shard.piece, shard.batches):
            raise RuntimeError(
                "the runner reordered a piece's batches, so its shard would be wrong"
            )
        shard.add(scored)
        if last:
            self.shard = None
            yield shard.finish()


class _Shard:
    def __init__(self, staging: Staging, piece: Piece) -> None:
        self.staging, self.piece, self.batches = staging, piece, 0
        self.receipt = Receipt([], piece.start, piece.end)
        self.files: dict[str, BinaryIO] = {}
        self.writer: Writer | None = None
        self.counts, self.labels = Counter[str](), Counter[str]()

    def add(self, scored: Scored) -> None:
        self.batches += 1
        receipt, documents, rejected = self.receipt, scored.batch.documents, scored.batch.rejected
        if len(documents):
            kind = self.staging.format
            self.writer = self.writer or WRITERS[kind](self._open("annotations", kind))
            names = (name for name in documents.schema.names if name.startswith(KEPT))
            self.writer.write(scored.table(), {n.removeprefix(KEPT): documents[n] for n in names})
        for rejection in rejected:
            receipt.first_rejection = receipt.first_rejection or str(rejection)
            record = {
                name: getattr(rejection, name) for name in ("file", "position", "unit", "reason")
            }
            self._open("rejected", "jsonl").write(json.dumps(record).encode() + b"\n")

        annotated = scored.annotated
        self.counts.update(annotated=len(documents), rejected=len(rejected))
        self.counts.update(words=annotated.words, unknown_words=annotated.unknown_words)
        self.counts.update(_tally(annotated.table["status"]))
        self.labels.update(_tally(annotated.table["labels"].flatten().field("label")))

    def finish(self) -> Receipt:
        output, receipt = self.staging.output, self.receipt
        if self.writer:
            self.writer.close()
        for kind, file in self.files.items():
            receipt.shards[kind]["bytes"] = file.tell()
            FILES.finish(file, f"{output}/{receipt.shards[kind]['staged']}")
        receipt.files = [
            [*f[:3], None if self.piece.start else signature(f)] for f in self.piece.files
        ]
        receipt.counts, receipt.labels = dict(self.counts), dict(self.labels)
        FILES.write(
            f"{output}/{self.staging.receipt(self.piece)}", json.dumps(vars(receipt)).encode()
        )
        Metrics.counter("ssokse", "shards_written").inc(len(self.files))
        return receipt

    def _open(self, kind: str, extension: str) -> BinaryIO:
        if kind not in self.files:
            # Each attempt writes a file of its own, so a retried bundle cannot mix with the first.
            name = self.staging.name(self.piece)
            staged = f"{WORK}/{name}-{uuid.uuid4().hex}.{extension}"
            self.receipt.shards[kind] = {"path": f"{kind}/{name}.{extension}", "staged": staged}
            self.files[kind] = FILES.create(f"{self.staging.output}/{staged}")
        return self.files[kind]


def _tally(values: pa.Array) -> dict[str, int]:
    return dict(
        zip(*(column.to_pylist() for column in values.value_counts().flatten()), strict=True)
    )
