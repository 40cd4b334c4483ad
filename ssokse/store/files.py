"""The few file operations that a model folder needs, and their form on a local disk."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from ssokse.errors import BusyError

LOCK = ".lock"
PARTIAL = r"(\.[0-9a-f]{32}\.partial)?"  # The pattern of a name's ending while it is written.


class Files(Protocol):
    """Paths are joined with "/". Beam jobs pass an object that also reaches object stores."""

    def open(self, path: str) -> BinaryIO: ...

    def write(self, path: str, data: bytes) -> None:
        """Readers see the old file or the whole new one."""

    def exists(self, path: str) -> bool: ...

    def names(self, folder: str) -> list[str]:
        """Every file at any depth, relative to the folder."""

    def delete(self, folder: str, names: list[str]) -> None: ...

    def lock(self, folder: str) -> AbstractContextManager[None]:
        """Keep other writers out of a folder, where the storage allows it."""


class LocalFiles:
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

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

    def exists(self, path: str) -> bool:
        return os.path.isfile(path)

    def names(self, folder: str) -> list[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error  # A folder that cannot be read is not an empty one.

        walk = os.walk(folder, onerror=refuse, followlinks=True)
        start = len(folder.rstrip("/")) + 1
        return sorted(os.path.join(root, name)[start:] for root, _, found in walk for name in found)

    def delete(self, folder: str, names: list[str]) -> None:
        for name in names:
            Path(folder, name).unlink(missing_ok=True)
        for parent in sorted({p for name in names for p in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # It is not empty.
                Path(folder, parent).rmdir()

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/{LOCK}", "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It dies with its process.
            except BlockingIOError:
                raise BusyError(f"another run is writing {folder}") from None
            yield


def flush(path: str | Path) -> None:
    """Make a file, or a folder's list of files, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
