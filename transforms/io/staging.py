"""Shards on their way into the output folder, and the receipts that vouch for them."""

import hashlib
import io
import json
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from isal import isal_zlib

from ssokse.errors import SsokseError
from transforms.io.manifest import WORK, Kind, PieceCounts, Receipt, Shard
from transforms.io.sources import Piece
from transforms.io.storage import FILES
from transforms.io.writers import Shape


@dataclass(frozen=True)
class Staging:
    """Where one run's shards go. A run that follows a failed one has the same names."""

    output: str
    generation: int  # One more than that of the manifest which the run found.
    recipe: str  # A digest of the model and of every setting that shapes a shard.
    format: str
    shape: Shape
    only: str | None = None  # The label that a document needs to be written.

    def name(self, piece: Piece, first_batch: int = 0) -> str:
        reading = piece.files, piece.start, piece.end, sorted(piece.numeric_partitions)
        identity = json.dumps([self.recipe, *reading, first_batch])
        return f"part-{self.generation:05d}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def receipt(self, piece: Piece) -> str:
        return self.receipt_named(self.name(piece))

    def receipt_named(self, name: str) -> str:
        return f"{WORK}/{name}.json"

    def score_counts(self) -> str:
        return self.receipt_named(f"part-{self.generation:05d}-{self.recipe}")


class StagedFile(io.RawIOBase):
    """A shard being written. It gets its name, which holds its checksum, only once it is whole."""

    def __init__(self, output: str, kind: Kind, stem: str, extension: str) -> None:
        self.output, self.stem, self.extension = output, f"{WORK}/{kind}/{stem}", extension
        # Each attempt writes a file of its own, so a retried bundle cannot mix with the first.
        self.draft = f"{output}/{self.stem}-{uuid.uuid4().hex}.{extension}"
        self.stream = FILES.create(self.draft)
        self.crc = self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.crc = isal_zlib.crc32(data, self.crc)
        written = self.stream.write(data)
        self.size += written
        return written

    def tell(self) -> int:
        return self.size

    def finish(self) -> Shard:
        shard = Shard(f"{self.stem}-{self.crc:08x}.{self.extension}", self.size)
        FILES.finish(self.stream, self.draft, f"{self.output}/{shard.path}")
        return shard


def whole_pieces(receipts: Iterable[Receipt]) -> list[Receipt]:
    """One receipt for each piece, once it is certain that every batch is there exactly once."""
    ordered = sorted(receipts, key=lambda receipt: (receipt.name, receipt.first_batch))
    return [_joined(list(parts)) for _, parts in groupby(ordered, lambda receipt: receipt.name)]


def _joined(parts: list[Receipt]) -> Receipt:
    first = parts[0]
    ends = [part.first_batch + part.batches for part in parts]
    if [part.first_batch for part in parts] != [0, *ends[:-1]] or not parts[-1].ends_piece:
        raise SsokseError(f"the runner lost or repeated a part of {first.piece.files[0].path}")
    if len(parts) == 1:
        return first
    pieces = [part.piece for part in parts]
    piece = replace(
        first.piece,
        counts=PieceCounts(
            sum(each.counts.annotated for each in pieces),
            sum(each.counts.rejected for each in pieces),
            sum(each.counts.left_out for each in pieces),
        ),
        shards=[shard for each in pieces for shard in each.shards],
        first_rejection=next(filter(None, (each.first_rejection for each in pieces)), None),
    )
    return replace(
        first,
        batches=ends[-1],
        ends_piece=True,
        piece=piece,
        words=sum(part.words for part in parts),
        unknown_words=sum(part.unknown_words for part in parts),
        statuses=added_up(part.statuses for part in parts),
        labels=added_up(part.labels for part in parts),
    )


def added_up(tallies: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for tally in tallies:
        total.update(tally)
    return dict(total)
