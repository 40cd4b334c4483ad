"""What an output folder records: its manifest, and the receipts of a run that is under way."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec

from ssokse.store.files import Snapshot
from ssokse.store.folders import FolderKind, OwnedFolder

FORMAT = 2
WORK = "_work"  # Where shards wait until they are published.


class Kind(StrEnum):
    """The kinds of shard. Each has a folder of its name."""

    ANNOTATIONS = "annotations"
    REJECTED = "rejected"


_KIND = f"({'|'.join(Kind)})"
_STEM = r"part-\d{5,}-[0-9a-f]{16}"  # The run's generation, and a digest of the piece.
# A shard's name ends with the CRC-32 of its content, so an edited one can always be told. Those
# of format 1 have none.
SHARD_NAME = rf"{_STEM}(-(?P<crc>[0-9a-f]{{8}}))?\.(jsonl|csv|parquet)"
_SHARD = rf"{_STEM}(-[0-9a-f]{{8}}|-[0-9a-f]{{32}})?\.(jsonl|csv|parquet)"
OUTPUT_FOLDER = FolderKind(
    description="an output folder",
    index="manifest.json",
    names=rf"({_KIND}|{WORK}(/{_KIND}|/swap-[0-9a-f]{{32}})?)/{_SHARD}|{WORK}/{_STEM}\.json",
    format=FORMAT,
)


class Source(NamedTuple):
    """An input file, as it was when it was scored."""

    path: str
    size: int
    modified: float
    signature: str | None  # Of its content. Only a file's first piece has it.
    version: str | None = None  # Format 1 did not record it.


@dataclass(frozen=True)
class Shard:
    # Where it is now, within the output folder: at its `home`, or staged under WORK.
    path: Annotated[str, msgspec.Meta(pattern=f"^({WORK}/)?{_KIND}/{_SHARD}$")]
    bytes: int

    @property
    def home(self) -> str:
        return self.path.removeprefix(f"{WORK}/")

    @property
    def kind(self) -> Kind:
        return Kind(self.home.partition("/")[0])


@dataclass(frozen=True)
class PieceCounts:
    annotated: int
    rejected: int
    left_out: int = 0  # Of the annotated, by `--only`.

    @property
    def read(self) -> int:
        return self.annotated + self.rejected


@dataclass(frozen=True)
class _Piece:
    files: Annotated[list[Source], msgspec.Meta(min_length=1)]
    start: int
    end: int | None
    counts: PieceCounts


@dataclass(frozen=True)
class ScoredPiece(_Piece):
    """What a later run needs to know of a piece of input."""

    shards: list[Shard]
    first_rejection: str | None = None
    marks: list[int] = field(default_factory=list)  # Digests of a file's first few records.


@dataclass(frozen=True)
class _Format1Piece(_Piece):
    shards: dict[str, Shard]  # By kind.


@dataclass(frozen=True)
class Receipt:
    """The shards of consecutive batches of one piece: on most runners, of all its batches."""

    name: str  # Of the piece.
    first_batch: int
    batches: int
    ends_piece: bool
    piece: ScoredPiece
    words: int
    unknown_words: int
    statuses: dict[str, int]
    labels: dict[str, int]


@dataclass(frozen=True)
class ModelUsed:
    path: str
    fingerprint: str


@dataclass(frozen=True)
class RunCounts:
    read: int
    annotated: int
    rejected: int
    skipped: int  # The records of pieces that were not scored again.


@dataclass(frozen=True)
class Only:
    """The one label whose documents are written, and what came of that in the whole result."""

    label: str
    share: float | None
    threshold: float | None = None  # The one that was chosen for the share.
    written: int = 0
    left_out: int = 0


_AnyPiece = TypeVar("_AnyPiece", ScoredPiece, _Format1Piece)


@dataclass(frozen=True, kw_only=True)
class _Manifest(Generic[_AnyPiece]):
    format: int = FORMAT
    finished: str
    model: ModelUsed
    counts: RunCounts
    only: Only | None = None
    annotations: list[str]
    rejected: list[str]
    statistics: dict[str, Any]  # As `ssokse.inference.drift` compares them.
    warnings: list[str]
    run: str
    generation: Annotated[int, msgspec.Meta(ge=0)]
    recipe: str  # A digest of the model and of every setting that shapes a shard.
    pieces: list[_AnyPiece]


Manifest = _Manifest[ScoredPiece]


def parse_manifest(folder: OwnedFolder, index: Snapshot) -> Manifest:
    if folder.format_of(index) == FORMAT:
        return folder.parse(index, Manifest)
    old = folder.parse(index, _Manifest[_Format1Piece])
    pieces = [
        ScoredPiece(each.files, each.start, each.end, each.counts, list(each.shards.values()))
        for each in old.pieces
    ]
    fields: dict[str, Any] = vars(old) | {"format": FORMAT, "pieces": pieces}
    return Manifest(**fields)


def shards_of(manifest: Manifest | None) -> list[Shard]:
    return [shard for piece in manifest.pieces for shard in piece.shards] if manifest else []


def paths_of(pieces: list[ScoredPiece], kind: Kind) -> list[str]:
    return [shard.path for piece in pieces for shard in piece.shards if shard.kind == kind]


def settled(manifest: Manifest) -> Manifest:
    """The same result, with every shard at its home."""
    pieces = [
        replace(piece, shards=[Shard(shard.home, shard.bytes) for shard in piece.shards])
        for piece in manifest.pieces
    ]
    return replace(
        manifest,
        annotations=paths_of(pieces, Kind.ANNOTATIONS),
        rejected=paths_of(pieces, Kind.REJECTED),
        pieces=pieces,
    )
