"""Files on a local disk or on any store that Beam's `FileSystems` reaches."""

import glob
import os
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple, cast

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from ssokse.errors import UsageError
from ssokse.store.files import LocalFiles, flush

_AS_IS = CompressionTypes.UNCOMPRESSED  # Beam would decompress by name, and miss truncation.


class File(NamedTuple):
    path: str
    size: int
    modified: float


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def absolute(path: str) -> str:
    """The form of a path that means the same to a worker in another folder."""
    if is_local(path):
        return os.path.abspath(os.path.expanduser(path))
    try:
        FileSystems.get_filesystem(path)
    except ValueError:
        raise UsageError(
            f"cannot reach {path}; gs:// and s3:// need the gcp or aws extra"
        ) from None
    return path.rstrip("/")


class BeamFiles(LocalFiles):
    """An object appears whole or not at all, so only a local disk needs more than Beam gives."""

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, FileSystems.open(path, compression_type=_AS_IS))

    def create(self, path: str) -> BinaryIO:
        """For a file that nothing refers to until `finish` has returned."""
        return cast(BinaryIO, FileSystems.create(path, compression_type=_AS_IS))

    def finish(self, file: BinaryIO, path: str) -> None:
        file.close()
        if is_local(path):
            flush(path)

    def write(self, path: str, data: bytes) -> None:
        if is_local(path):
            return super().write(path, data)
        file = self.create(path)
        file.write(data)  # If this fails, closing would publish a part.
        self.finish(file, path)

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def exists(self, path: str) -> bool:
        return super().exists(path) if is_local(path) else bool(FileSystems.exists(path))

    def names(self, folder: str) -> list[str]:
        if is_local(folder):
            return super().names(folder)
        return [file.path[len(folder) + 1 :] for file in self.under(folder)]

    def under(self, folder: str) -> list[File]:
        if is_local(folder):
            return [self.stat(f"{folder}/{name}") for name in super().names(folder)]
        return self.match(glob.escape(folder) + "/**")

    def stat(self, path: str) -> File:
        found = FileSystems.get_filesystem(path).metadata(path)
        return File(path, found.size_in_bytes, found.last_updated_in_seconds)

    def match(self, pattern: str) -> list[File]:
        found = FileSystems.match([pattern])[0].metadata_list
        files = (
            File(each.path, each.size_in_bytes, each.last_updated_in_seconds) for each in found
        )
        return sorted(file for file in files if not file.path.endswith("/"))  # Folder markers.

    def move(self, moves: dict[str, str]) -> None:
        folders = [*filter(is_local, {os.path.dirname(path) for path in moves.values()})]
        for folder in folders:
            os.makedirs(folder, exist_ok=True)
        if moves:
            FileSystems.rename(list(moves), list(moves.values()))
        for folder in folders:
            flush(folder)

    def delete(self, folder: str, names: list[str]) -> None:
        if is_local(folder):
            super().delete(folder, names)
        elif names:
            FileSystems.delete([f"{folder}/{name}" for name in names])

    def lock(self, folder: str) -> AbstractContextManager[None]:  # type: ignore[override]
        return super().lock(folder) if is_local(folder) else nullcontext()

    def write_tables(self, path: str, tables: list[pa.Table]) -> None:
        """An Arrow file from which each table can be read alone."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, tables[0].schema) as writer:
            for table in tables:
                columns = [column.combine_chunks() for column in table.columns]
                writer.write_batch(pa.record_batch(columns, schema=table.schema))
        self.write(path, sink.getvalue())

    def read_table(self, path: str, index: int = 0) -> pa.Table:
        with self.open(path) as file:
            return pa.table(pa.ipc.open_file(file).get_batch(index))


FILES = BeamFiles()
