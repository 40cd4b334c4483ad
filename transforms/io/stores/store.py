"""What we ask of an object store, and a seekable stream built on that."""

import io
from collections.abc import Iterator, Sequence
from typing import IO, Any, Protocol

from ssokse.errors import DataError, SsokseError
from ssokse.store.files import File, Snapshot

THREADS = 10  # Requests in flight; both clients keep as many connections open.
CONNECT_SECONDS = 10  # With the retries, a store that is unreachable fails a run within a minute.
READ_SECONDS = 60
WINDOW_BYTES = 40 << 20  # The most that one request fetches: a default piece, with room to spare.
SMALL_BYTES = 16 << 10  # An object this small is fetched whole, as a second request costs more.


class ObjectStore(Protocol):
    """Every path is a whole URL. A missing object is a FileNotFoundError."""

    def stat(self, path: str) -> File: ...

    def starting_with(self, prefix: str) -> Iterator[File]: ...

    def get(self, path: str) -> Snapshot: ...

    def get_range(self, file: File, start: int, end: int) -> bytes:
        """Bytes of exactly this version of the object."""

    def put(self, path: str, stream: IO[bytes], size: int) -> None: ...

    def put_if(self, path: str, data: bytes, version: str | None) -> bool:
        """Write only over this version or, given None, only where there is no object."""

    def copy(self, source: File, target: str) -> None: ...

    def delete(self, paths: Sequence[str]) -> None:
        """Up to 100 objects of one bucket, in one request. They need not exist."""


def bucket_and_key(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def changed(file: File) -> DataError:
    return DataError(f"{file.path} changed while it was being read; run again once it is whole")


def failure(path: str, status: int | None, error: Exception) -> SsokseError:
    """Exit code 1, which schedulers retry: the store failed, and the data may well be fine."""
    cause = " ".join(str(error).split())
    if status in (401, 403):
        return SsokseError(f"access to {path} was denied; check the credentials ({cause})")
    return SsokseError(f"a request for {path} failed: {cause}")


class ObjectReader(io.RawIOBase):
    """Reads ahead only from `start` to `end`, the bytes that the caller says it will want."""

    def __init__(self, store: ObjectStore, file: File, start: int, end: int) -> None:
        self.store, self.file = store, file
        if file.size <= SMALL_BYTES:
            start, end = 0, file.size
        # A reader of lines looks one byte back, and goes on to the end of its last line.
        self.wanted = range(max(start - 1, 0), end + (end - start) // 16)
        self.position = 0
        self.window, self.window_start = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.file.size}
        if origins[whence] + offset < 0:
            raise OSError("cannot seek before the start of a file")
        self.position = origins[whence] + offset
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.file.size or not len(buffer):
            return 0
        if not 0 <= self.position - self.window_start < len(self.window):
            self._fetch(len(buffer))
        offset = self.position - self.window_start
        part = self.window[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self.position += len(part)
        return len(part)

    def _fetch(self, asked: int) -> None:
        start = self.position
        end = self.wanted.stop if start in self.wanted else start + asked
        end = min(end, start + WINDOW_BYTES, self.file.size)
        data = self.store.get_range(self.file, start, end)
        if len(data) != end - start:
            raise changed(self.file)
        self.window, self.window_start = memoryview(data), start
