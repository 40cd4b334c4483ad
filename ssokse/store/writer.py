"""Writing a model folder: saving, promoting and pruning versions.

On a local disk a lock keeps a second writer out. An object store has no lock, so every change of
the pointer is a compare-and-swap. A version is deleted only once the pointer marks it with a
tombstone, and is not saved again while that stands. So the pointer never names a deleted version.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ssokse.errors import BusyError, DataError, UsageError
from ssokse.model.model import Model
from ssokse.progress import log
from ssokse.store import codec, versions
from ssokse.store.files import LOCAL, Files
from ssokse.store.pointer import CHECKSUMS, Pointer, model_folder, parse_pointer
from ssokse.store.versions import Version, digest

SCRATCH = "_scratch"  # Where a job keeps its vectors while it trains.
_TOMBSTONE_SECONDS = 3600  # Deleting takes seconds, so an older tombstone is a dead run's.
_ATTEMPTS = 20  # Each failure is another writer's success, so more are never needed in practice.


def check_writable(path: str, files: Files = LOCAL) -> Pointer:
    """Refuse a folder that holds something other than a model, or a model of a newer format."""
    if version := versions.named_by(path):
        raise UsageError(f"{path} is one version, which cannot change; give {version.folder}")
    folder = model_folder(path, files)
    index = folder.read_index()
    if index is None:
        folder.sole_contents(ignoring=re.compile(f"^{SCRATCH}/[0-9a-f]{{32}}/"))
    return parse_pointer(folder, index)


@contextmanager
def writing(path: str, files: Files = LOCAL, existing: bool = False) -> Iterator["ModelWriter"]:
    """Claim a model folder before any work. With `existing`, it must already hold a model."""
    if existing and not versions.named_by(path):
        versions.read_pointer(path, files)  # Taking the lock would make a misspelt folder.
    check_writable(path, files)
    with files.lock(path):
        yield ModelWriter(path, files)


class ModelWriter:
    """Made by `writing`."""

    def __init__(self, path: str, files: Files) -> None:
        self.path, self.files, self._folder = path, files, model_folder(path, files)
        self._began_at = parse_pointer(self._folder, self._folder.read_index()).version

    def current(self) -> Model:
        """The current model, to make the next one from."""
        if self._began_at is None:
            raise DataError(f"{self.path} has no current version; `ssokse promote` makes one")
        return versions.load(Version(self.path, self._began_at), self.files)

    def save(self, model: Model, promote: bool = True, keep: int | None = None) -> Version:
        """Write a new version, and prune old ones.

        Without `promote` it is only a candidate. `keep` is the number of versions to keep, from
        now on.
        """
        parts = codec.encode(model)
        checksums = {name: digest(data) for name, data in parts.items()}
        parts[CHECKSUMS] = json.dumps(checksums, indent=1).encode()
        version = Version(self.path, digest(parts[CHECKSUMS])[:16])
        had_pointer, now = self.files.exists(self._folder.index_path), time.time()

        def add(pointer: Pointer) -> Pointer:
            abandoned = self._abandoned(pointer, now)
            if version.fingerprint in pointer.pruning.keys() - abandoned:
                raise BusyError(f"another run is deleting {version.location}; run this again")
            # On every attempt: the same version may have been saved and pruned meanwhile.
            for name, data in parts.items():
                self.files.write(version.path(name), data)
            pruning = pointer.pruning | dict.fromkeys(abandoned, now)
            pointer = replace(pointer, keep=keep or pointer.keep, pruning=pruning)
            pointer = pointer.adding(version.fingerprint, now)
            if promote and pointer.version == self._began_at:
                pointer = pointer.promoting(version.fingerprint)
            return pointer.pruned(now)

        pointer = self._change(add)
        if had_pointer:  # Otherwise there is no telling which versions matter.
            self._prune(pointer, {each for each, since in pointer.pruning.items() if since == now})
        if promote and pointer.version != version.fingerprint:
            raise BusyError(
                f"another run changed the current version of {self.path} meanwhile, so this one's "
                f"is only a candidate: {version.fingerprint}"
            )
        if promote:
            self._began_at = version.fingerprint
        return version

    def promote(self, fingerprint: str) -> str | None:
        """Make a kept version current. Returns the one that was current before it."""
        version = Version(self.path, fingerprint)

        def point(pointer: Pointer) -> Pointer:
            if fingerprint not in pointer.fingerprints:
                raise versions.not_kept(version, pointer)
            versions.load(version, self.files)  # A damaged version must not become current.
            return pointer.promoting(fingerprint)

        previous = self._change(point).previous
        self._began_at = fingerprint
        return previous[0] if previous else None

    def _change(self, edit: Callable[[Pointer], Pointer]) -> Pointer:
        for _ in range(_ATTEMPTS):
            index = self._folder.read_index()
            pointer = edit(parse_pointer(self._folder, index))
            if self._folder.write_index(pointer, index):
                return pointer
        raise BusyError(f"other runs keep changing {self._folder.index_path}")

    def _abandoned(self, pointer: Pointer, now: float) -> set[str]:
        """The tombstones of runs that have died."""
        if self.files.can_lock(self.path):
            return set(pointer.pruning)
        return {each for each, since in pointer.pruning.items() if now - since > _TOMBSTONE_SECONDS}

    def _prune(self, pointer: Pointer, marked: set[str]) -> None:
        """Delete the versions that this run has marked, and then their tombstones."""
        found = defaultdict(list)
        for name in self._folder.contents("versions"):
            found[name.split("/")[1]].append(name)
        going = set(marked)
        if self.files.can_lock(self.path):
            # Only a real lock proves that a version which the pointer lacks is a dead run's.
            going |= found.keys() - pointer.fingerprints
        for fingerprint in sorted(going):
            version = Version(self.path, fingerprint)
            if self._is_as_written(version):
                self._folder.sweep(found[fingerprint])
            else:
                log.warning("Warning: %s has been changed, so it is not pruned", version.location)

        def without_tombstones(pointer: Pointer) -> Pointer:
            rest = {each: since for each, since in pointer.pruning.items() if each not in marked}
            return replace(pointer, pruning=rest)

        if marked:
            self._change(without_tombstones)

    def _is_as_written(self, version: Version) -> bool:
        """Parts may be missing, as they are after a run that died, but none may differ."""
        listed = self.files.snapshot(version.path(CHECKSUMS))
        if listed is None:
            return True
        if not digest(listed.data).startswith(version.fingerprint):
            return False
        for name, checksum in json.loads(listed.data).items():
            part = self.files.snapshot(version.path(name))
            if part and digest(part.data) != checksum:
                return False
        return True
