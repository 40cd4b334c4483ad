"""`current.json`, the index of a model folder: which version is current, and which are kept."""

from dataclasses import dataclass, field, replace
from typing import Annotated

import msgspec

from ssokse.store import codec
from ssokse.store.files import Files, Snapshot
from ssokse.store.folders import FolderKind, OwnedFolder

CHECKSUMS = "checksums.json"
FINGERPRINT = "[0-9a-f]{16}"
KEPT_VERSIONS = 3  # A job that pinned a version can finish although two more have been saved.
MODEL_FOLDER = FolderKind(
    description="a model folder",
    index="current.json",
    names=f"versions/{FINGERPRINT}/({'|'.join([*codec.PARTS, CHECKSUMS])})",
    format=codec.FORMAT,
)
Fingerprint = Annotated[str, msgspec.Meta(pattern=f"^{FINGERPRINT}$")]


@dataclass(frozen=True)
class Kept:
    fingerprint: Fingerprint
    saved: float | None = None  # In seconds since the epoch. Format 1 did not record it.


@dataclass(frozen=True)
class Pointer:
    format: int
    version: Fingerprint | None  # The current one. None while there are only candidates.
    previous: list[Fingerprint]  # Those that were current before it, latest first.
    kept: list[Kept] = field(default_factory=list)  # All of them, newest first.
    keep: int = KEPT_VERSIONS
    # Tombstones: the versions that some run is deleting, each with the time when it began.
    pruning: dict[Fingerprint, float] = field(default_factory=dict)

    @property
    def fingerprints(self) -> list[str]:
        return [each.fingerprint for each in self.kept]

    def adding(self, fingerprint: str, now: float) -> "Pointer":
        others = [each for each in self.kept if each.fingerprint != fingerprint]
        pruning = {other: since for other, since in self.pruning.items() if other != fingerprint}
        return replace(self, kept=[Kept(fingerprint, now), *others], pruning=pruning)

    def promoting(self, fingerprint: str) -> "Pointer":
        before = [each for each in [self.version, *self.previous] if each and each != fingerprint]
        return replace(self, version=fingerprint, previous=before)

    def pruned(self, now: float) -> "Pointer":
        """Keep the current version, the one before it and the newest; then others, newest first."""
        staying = {*filter(None, [self.version]), *self.previous[:1], *self.fingerprints[:1]}
        for fingerprint in self.fingerprints:
            if len(staying) < self.keep:
                staying.add(fingerprint)
        going = {each: now for each in self.fingerprints if each not in staying}
        return replace(
            self,
            previous=[each for each in self.previous if each in staying],
            kept=[each for each in self.kept if each.fingerprint in staying],
            pruning=self.pruning | going,
        )


def model_folder(path: str, files: Files) -> OwnedFolder:
    return OwnedFolder(path, MODEL_FOLDER, files)


def parse_pointer(folder: OwnedFolder, index: Snapshot | None) -> Pointer:
    if index is None:
        return Pointer(codec.FORMAT, None, [])
    pointer = folder.parse(index, Pointer)
    # Format 1 had no list of its own for the kept versions.
    named = filter(None, [pointer.version, *pointer.previous])
    unlisted = [Kept(each) for each in named if each not in pointer.fingerprints]
    return replace(pointer, format=codec.FORMAT, kept=pointer.kept + unlisted)
