"""Knowing an input file again, after it has been renamed, moved or changed."""

import hashlib
import zlib

import pyarrow as pa

from transforms.io.storage import FILES, File

SIGNED_BYTES = 64 << 10  # Of each end of a file.
MARKED_RECORDS = 5  # Enough for most of them to survive an edit.


def signature(file: File) -> str:
    """Tells the same content under another name. A store's own checksum costs no request."""
    return file.checksum or signature_of_start(file, file.size)


def signature_of_start(file: File, size: int) -> str:
    """A digest of `size`, and of both ends of the file's first `size` bytes."""
    with FILES.open(file, end=0) as stream:
        head = stream.read(min(SIGNED_BYTES, size))
        tail_start = stream.seek(max(size - SIGNED_BYTES, len(head)))
        tail = stream.read(size - tail_start)
    return hashlib.sha256(b"%d %b%b" % (size, head, tail)).hexdigest()[:16]


def marks(documents: pa.RecordBatch, file: File) -> list[int]:
    """A digest of each record's text and id. An id made from its place does not count."""
    keys = ("" if key.startswith(file.path) else key for key in documents["id"].to_pylist())
    pairs = zip(keys, documents["text"].to_pylist(), strict=True)
    return [zlib.crc32(f"{key}\n{text}".encode()) for key, text in pairs]
