"""The output folder, whose manifest is its commit point."""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec
from isal import isal_zlib

from ssokse.errors import BusyError, SsokseError, UsageError
from ssokse.store.files import Snapshot
from ssokse.store.folders import OwnedFolder
from transforms.io.manifest import (
    OUTPUT_FOLDER,
    SHARD_NAME,
    WORK,
    Kind,
    Manifest,
    Receipt,
    Shard,
    parse_manifest,
    settled,
    shards_of,
)
from transforms.io.storage import FILES, File, in_parallel, is_local
from transforms.io.swap import replace_files

_CHUNK_BYTES = 1 << 20


def read_manifest(output: str) -> Manifest | None:
    folder = OwnedFolder(output, OUTPUT_FOLDER, FILES)
    index = folder.read_index()
    return parse_manifest(folder, index) if index else None


@dataclass(frozen=True)
class Output:
    """An output folder as it was found at one moment."""

    folder: OwnedFolder
    index: Snapshot | None
    manifest: Manifest | None
    contents: dict[str, File]

    @classmethod
    def look(cls, path: str) -> "Output":
        """Refuses a folder that holds anyone else's files, or a manifest that is not ours."""
        folder = OwnedFolder(path, OUTPUT_FOLDER, FILES)
        # In this order, every file that is listed and that the manifest lacks is older than it or
        # belongs to a run that has yet to publish.
        index = folder.read_index()
        manifest = parse_manifest(folder, index) if index else None
        return cls(folder, index, manifest, folder.sole_contents())

    @property
    def generation(self) -> int:
        return self.manifest.generation if self.manifest else 0

    def holds(self, shard: Shard) -> bool:
        return shard.path in self.contents and self.contents[shard.path].size == shard.bytes

    def finished_receipt(self, name: str) -> Receipt | None:
        """The receipt that an interrupted run left, if its shards are all still there."""
        if name in self.contents:
            with suppress(msgspec.DecodeError):
                receipt = msgspec.json.decode(FILES.read(self.contents[name].path), type=Receipt)
                if all(map(self.holds, receipt.piece.shards)):
                    return receipt
        return None

    def without_receipts(self) -> "Output":
        rest = {name: file for name, file in self.contents.items() if not name.endswith(".json")}
        return replace(self, contents=rest)

    def refuse_edits(self) -> None:
        """Someone who has edited a published shard must not lose that work."""
        listed = {shard.path: shard for shard in shards_of(self.manifest)}
        published_at = self.index.file.modified if self.index else 0.0
        edited, newer = [], []
        for name, file in self.contents.items():
            if name in listed and file.size != listed[name].bytes:
                edited.append(file)
            elif name in listed and file.modified <= published_at:
                continue  # As in `make`, only a newer file is worth a look.
            elif name in listed or name.startswith(tuple(Kind)):
                newer.append(file)
        matching = in_parallel(_matches_its_name, newer)
        edited += (file for file, matches in zip(newer, matching, strict=True) if not matches)
        if edited:
            raise UsageError(
                f"{edited[0].path} has been changed since ssokse wrote it; "
                "move it away or delete it, and its input will be scored again"
            )

    def publish(self, manifest: Manifest) -> None:
        """Make `manifest` the folder's result. Its new shards are staged. Safe to repeat."""
        for shard in shards_of(manifest):
            if not self.holds(shard):
                raise SsokseError(
                    f"{self.folder.path}/{shard.path} has gone or changed; run the job again"
                )
        final = settled(manifest)
        live = {*final.annotations, *final.rejected}
        if is_local(self.folder.path):
            self._publish_on_disk(manifest, final, live)
        else:
            self._publish_on_store(manifest, final)
        self.sweep(final)

    def sweep(self, manifest: Manifest | None) -> None:
        """Delete those of our own files that the manifest does not list."""
        live = {shard.path for shard in shards_of(manifest)}
        self.folder.sweep(name for name in self.contents if name not in live)

    def _publish_on_disk(self, staged: Manifest, final: Manifest, live: set[str]) -> None:
        """Neither the manifest nor `annotations/*` ever shows a mixture of two results."""
        index = self.index
        at_home = {shard.path for shard in shards_of(self.manifest) if shard.path == shard.home}
        if at_home - live:
            # The old manifest is about to lose shards, and a folder and a file cannot change in
            # one step. So for a moment the manifest lists the new shards where they are staged.
            self._commit(staged, index)
            index = self.folder.read_index()
        for kind in Kind:
            leaving = [name for name in self.contents if name.startswith(kind) and name not in live]
            arriving = [s for s in shards_of(staged) if s.kind == kind and s.path != s.home]
            if leaving or arriving:
                replace_files(
                    f"{self.folder.path}/{kind}",
                    {_base(name) for name in leaving},
                    {_base(shard.path): self.contents[shard.path].path for shard in arriving},
                    spare=f"{self.folder.path}/{WORK}/swap-{uuid.uuid4().hex}",
                )
        self._commit(final, index)

    def _publish_on_store(self, staged: Manifest, final: Manifest) -> None:
        """The new shards stand beside the old until the manifest has changed."""
        path = self.folder.path
        arriving = [shard for shard in shards_of(staged) if shard.path != shard.home]

        def copy(shard: Shard) -> None:
            FILES.copy(self.contents[shard.path], f"{path}/{shard.home}")

        try:
            in_parallel(copy, arriving)
            self._commit(final, self.index)
        except (BusyError, FileNotFoundError):
            winner = read_manifest(path)
            if winner is None or winner == self.manifest:
                raise
            if winner.run != final.run:  # Or else it is another attempt at this very step.
                theirs = {shard.path for shard in shards_of(winner)}
                self.folder.sweep(shard.home for shard in arriving if shard.home not in theirs)
                raise overtaken(path) from None

    def _commit(self, manifest: Manifest, seen: Snapshot | None) -> None:
        if not self.folder.write_index(manifest, seen):
            raise overtaken(self.folder.path)


def overtaken(output: str) -> BusyError:
    return BusyError(f"another run published to {output} meanwhile; this one has not")


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _matches_its_name(file: File) -> bool:
    named = re.fullmatch(SHARD_NAME, _base(file.path))
    if not (named and named["crc"]):
        return True  # Format 1 has nothing to compare.
    crc = 0
    with FILES.open(file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            crc = isal_zlib.crc32(chunk, crc)
    return crc == int(named["crc"], 16)
