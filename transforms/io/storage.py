"""Files on a local disk, on Amazon S3 or on Google Cloud Storage, behind one interface."""

import gzip
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, TypeVar, cast

import pyarrow as pa

from ssokse.store.files import LOCAL, File, Snapshot, flush
from transforms.io.stores.clients import store_of
from transforms.io.stores.store import THREADS, ObjectReader, bucket_and_key, changed

__all__ = ["FILES", "File", "absolute", "in_parallel", "is_local"]
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_URL = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]*://")
_DELETED_AT_ONCE = 100  # The most that Cloud Storage takes in a batch.
_SPOOLED_BYTES = 64 << 20  # A larger object waits on the local disk for its upload.
_LINE_BYTES = 4096  # What a stream fetches at least, when it reads past the bytes it expected.


def is_local(path: str) -> bool:
    return not _URL.match(path)


def absolute(path: str) -> str:
    """The form of a path that means the same to a worker in another folder."""
    if is_local(path):
        return os.path.abspath(os.path.expanduser(path))
    return path.rstrip("/")


def in_parallel(request: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """For many small requests, each of which mostly waits for a store."""
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(request, items))


class Storage:
    """`ssokse.store.files.Files` for any path or URL, with streams and Arrow tables besides."""

    def exists(self, path: str) -> bool:
        if is_local(path):
            return LOCAL.exists(path)
        if not bucket_and_key(path)[1]:
            return False  # A bucket's root is a folder.
        try:
            self.stat(path)
        except FileNotFoundError:
            return False
        return True

    def stat(self, path: str) -> File:
        return LOCAL.stat(path) if is_local(path) else store_of(path).stat(path)

    def under(self, folder: str) -> list[File]:
        return LOCAL.under(folder) if is_local(folder) else self.starting_with(f"{folder}/")

    def names(self, folder: str) -> list[str]:
        return [file.path.removeprefix(f"{folder}/") for file in self.under(folder)]

    def starting_with(self, prefix: str) -> list[File]:
        """The objects whose URLs start so, without the empty ones that stand for folders."""
        found = store_of(prefix).starting_with(prefix)
        return sorted(file for file in found if not file.path.endswith("/"))

    def open(self, source: File | str, start: int = 0, end: int | None = None) -> BinaryIO:
        """A stream at the file's first byte, which can seek anywhere.

        An object store is asked for the bytes from `start` to `end` in few, large requests, and
        for others only as they are read. So a reader that picks parts of a file gives `end=0`.
        """
        path = source if isinstance(source, str) else source.path
        if is_local(path):
            return open(path, "rb")
        file = self.stat(path) if isinstance(source, str) else source
        raw = ObjectReader(store_of(path), file, start, file.size if end is None else end)
        stream = io.BufferedReader(raw, _LINE_BYTES)
        return cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if file.gzipped else stream

    def check_unchanged(self, file: File) -> None:
        """Ranges of two different files would lose some records and double others."""
        if is_local(file.path):  # An object's version is a condition of every read.
            now = LOCAL.stat(file.path)
            # Machines that share a disk may round its times differently.
            if (now.size, int(now.modified)) != (file.size, int(file.modified)):
                raise changed(file)

    def read(self, path: str) -> bytes:
        return LOCAL.read(path) if is_local(path) else store_of(path).get(path).data

    def snapshot(self, path: str) -> Snapshot | None:
        if is_local(path):
            return LOCAL.snapshot(path)
        try:
            return store_of(path).get(path)
        except FileNotFoundError:
            return None

    def write(self, path: str, data: bytes) -> None:
        if is_local(path):
            LOCAL.write(path, data)
        else:
            store_of(path).put(path, io.BytesIO(data), len(data))

    def write_if_unchanged(self, path: str, data: bytes, seen: Snapshot | None) -> bool:
        if is_local(path):
            return LOCAL.write_if_unchanged(path, data, seen)
        if store_of(path).put_if(path, data, seen.file.version if seen else None):
            return True
        # A write whose reply was lost is sent again, and then fails on its own work.
        now = self.snapshot(path)
        return now is not None and now.data == data

    def create(self, draft: str) -> BinaryIO:
        """A stream for `finish`. Only a local disk ever has a file named `draft`."""
        if not is_local(draft):
            return cast(BinaryIO, tempfile.SpooledTemporaryFile(_SPOOLED_BYTES))
        os.makedirs(os.path.dirname(draft), exist_ok=True)
        return open(draft, "wb")

    def finish(self, stream: BinaryIO, draft: str, path: str) -> None:
        """Make what was written to `create(draft)` appear, whole, at `path`."""
        with stream:
            if is_local(path):
                stream.flush()
                flush(draft)
                os.replace(draft, path)
            else:
                size = stream.tell()
                stream.seek(0)
                store_of(path).put(path, stream, size)

    def copy(self, source: File, target: str) -> None:
        """Within one object store."""
        store_of(target).copy(source, target)

    def delete(self, folder: str, names: Sequence[str]) -> None:
        if is_local(folder):
            LOCAL.delete(folder, names)
        else:
            paths = [f"{folder}/{name}" for name in names]
            starts = range(0, len(paths), _DELETED_AT_ONCE)
            in_parallel(store_of(folder).delete, [paths[n : n + _DELETED_AT_ONCE] for n in starts])

    def can_lock(self, folder: str) -> bool:
        return is_local(folder)

    def lock(self, folder: str) -> AbstractContextManager[None]:
        return LOCAL.lock(folder) if is_local(folder) else nullcontext()

    def write_tables(self, path: str, tables: list[pa.Table]) -> None:
        """An Arrow file from which each table can be read alone."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, tables[0].schema) as writer:
            for table in tables:
                columns = [column.combine_chunks() for column in table.columns]
                writer.write_batch(pa.record_batch(columns, schema=table.schema))
        self.write(path, sink.getvalue())

    def read_table(self, path: str, index: int = 0) -> pa.Table:
        with self.open(path, end=0) as stream:
            return pa.table(pa.ipc.open_file(stream).get_batch(index))


FILES = Storage()
