"""The few file operations that a stored folder needs, and their form on a local disk."""

import fcntl
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from ssokse.errors import BusyError

LOCK = ".lock"
PARTIAL = r"(\.[0-9a-f]{32}\.partial)?"  # The pattern of a name's ending while it is written.


class File(NamedTuple):
    """What a listing tells of a file."""

    path: str
    size: int
    modified: float  # In seconds since the epoch.
    version: str = ""  # Changes whenever the file is replaced: an ETag, a generation or a ctime.
    checksum: str = ""  # Of its content, where the store keeps one.
    gzipped: bool = False  # Stored with `Content-Encoding: gzip`, though its name does not say so.


class Snapshot(NamedTuple):
    """A small file's content, and the version of the file that held it."""

    file: File
    data: bytes


class Files(Protocol):
    """Paths are joined with "/". Beam jobs pass an object that also reaches object stores."""

    def exists(self, path: str) -> bool: ...

    def under(self, folder: str) -> list[File]:
        """Every file at any depth, in order of path."""

    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError if there is no such file."""

    def snapshot(self, path: str) -> Snapshot | None: ...

    def write(self, path: str, data: bytes) -> None:
        """Readers see the old file or the whole new one."""

    def write_if_unchanged(self, path: str, data: bytes, seen: Snapshot | None) -> bool:
        """Compare and swap: write only if the file is as it was `seen`, and say whether it was."""

    def delete(self, folder: str, names: Sequence[str]) -> None: ...

    def can_lock(self, folder: str) -> bool: ...

    def lock(self, folder: str) -> AbstractContextManager[None]:
        """Keep other writers out of a folder, where `can_lock` says that this is possible."""


class LocalFiles:
    def exists(self, path: str) -> bool:
        return os.path.isfile(path)

    def stat(self, path: str) -> File:
        found = os.stat(path)
        # `cp -p`, `rsync -t` and `mv` keep the modification time, but nothing keeps the ctime.
        return File(path, found.st_size, found.st_mtime, str(found.st_ctime_ns))

    def under(self, folder: str) -> list[File]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error  # A folder that cannot be read is not an empty one.

        files = []
        for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
            if "lost+found" in folders:  # At the top of a volume, where only root may read it.
                folders.remove("lost+found")
            for name in names:
                path = os.path.join(parent, name)
                try:
                    files.append(self.stat(path))
                except FileNotFoundError:
                    if os.path.islink(path):  # Otherwise it was deleted a moment ago.
                        raise
        return sorted(files)

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def snapshot(self, path: str) -> Snapshot | None:
        try:
            return Snapshot(self.stat(path), self.read(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: str, data: bytes) -> None:
        partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(data)
            flush(partial)
            partial.replace(path)
            flush(partial.parent)
        finally:
            partial.unlink(missing_ok=True)

    def write_if_unchanged(self, path: str, data: bytes, seen: Snapshot | None) -> bool:
        # The folder's lock keeps other runs out between the comparison and the write.
        now = self.snapshot(path)
        if (now and now.data) != (seen and seen.data):
            return False
        self.write(path, data)
        return True

    def delete(self, folder: str, names: Sequence[str]) -> None:
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
        for parent in sorted({p for name in names for p in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # It is not empty.
                Path(folder, parent).rmdir()

    def can_lock(self, folder: str) -> bool:
        return True

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/{LOCK}", "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It dies with its process.
            except BlockingIOError:
                raise BusyError(f"another run is writing {folder}") from None
            yield


LOCAL = LocalFiles()


def flush(path: str | Path) -> None:
    """Make a file, or a folder's list of files, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
