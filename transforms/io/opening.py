"""Open an input file: decompress it, check that it is what its name says, and decode it."""

import bz2
import codecs
import io
import lzma
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from ssokse.errors import DataError
from ssokse.layout import Format, Layout
from transforms.io.records import undecodable
from transforms.io.sources import compression_of
from transforms.io.storage import FILES, File

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 1 << 16
ZSTD_WINDOW_LOG = 31  # The largest that `zstd --long` writes. Decoders stop at 27 unless told.

# What files start with, by format, and what to do with one whose name says otherwise.
_SIGNATURES = {
    rb"\x1f\x8b\x08": "gzip-compressed; end its name in .gz",
    rb"BZh[1-9]1AY&SY": "bzip2-compressed; end its name in .bz2",
    rb"\xfd7zXZ\0": "xz-compressed; end its name in .xz",
    rb"\x28\xb5\x2f\xfd": "zstd-compressed; end its name in .zst",
    rb'\x04"M\x18|\xff\x06\0\0sNaPpY': "compressed with LZ4 or Snappy; use gzip or zstd",
    rb"PAR1[\0-\x1f]": "Parquet; pass --format parquet",
    rb"PK\x03\x04": "a zip archive or a workbook; unpack it, or pass --format xlsx",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file; save it as .xlsx or .csv",
    rb"%PDF-\d": "a PDF; extract its text first",
    rb"Obj\x01|ORC[\0-\x1f]|ARROW1\0": "Avro, ORC or Arrow; convert it to Parquet",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % each for each in _SIGNATURES)).match
_FAILURES: Any = (
    OSError,
    EOFError,
    isal_zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    pa.ArrowException,
)
_OWN_SIGNATURE = {Format.PARQUET: b"PAR1", Format.XLSX: b"PK"}


@contextmanager
def opened(file: File, layout: Layout, start: int, end: int | None) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed. A failure while they are read names the file.

    `start` and `end` say which bytes an object store should fetch ahead.
    """
    try:
        with FILES.open(file, start, end) as stream:
            if compression := compression_of(file.path):
                yield io.BufferedReader(_decompressed(stream, compression), HEAD_BYTES)
            elif isinstance(stream, io.BufferedReader):
                yield stream
            else:
                yield io.BufferedReader(stream)  # type: ignore[type-var]
    except UnicodeError:
        raise DataError(f"{file.path}: {undecodable(layout.encoding)}") from None
    except _FAILURES as error:
        cause = " ".join(str(error).split())
        damaged = "" if getattr(error, "errno", None) else ", which may be truncated or damaged"
        raise DataError(f"cannot read {file.path}{damaged}: {cause}") from None


def head(stream: BinaryIO) -> bytes:
    """The first few kilobytes, which stay unread."""
    return stream.peek(HEAD_BYTES)  # type: ignore[attr-defined,no-any-return]


def check_signature(stream: BinaryIO, path: str, kind: Format, layout: Layout) -> None:
    """Refuse a file of another format, which would otherwise pass for badly encoded text."""
    start = head(stream)
    if kind in _OWN_SIGNATURE and start.startswith(_OWN_SIGNATURE[kind]):
        return
    if found := _SIGNATURE(start):
        advice = list(_SIGNATURES.values())[(found.lastindex or 1) - 1]
        if kind in _OWN_SIGNATURE and "compressed" in advice:
            advice = f"compressed as a whole, which {kind} cannot be read from; decompress it"
        raise DataError(f"{path} is {advice}")
    if kind == Format.XLSX:  # Many programs export text or HTML under a name that opens in Excel.
        raise DataError(
            f"{path} is not an Excel workbook, whatever its name; pass --format csv if it is "
            "delimited text, or else open it and save it as .xlsx"
        )
    wide = codecs.lookup(layout.encoding).name.startswith(("utf-16", "utf-32"))
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not wide:
        raise DataError(f"{path} starts with the mark of UTF-16; pass --encoding utf-16")


def encoding_of(stream: BinaryIO, layout: Layout) -> str:
    """A file that starts with UTF-8's byte order mark has said what it is."""
    if layout.utf8 or head(stream).startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    return layout.encoding


def head_text(stream: BinaryIO, layout: Layout) -> str:
    return head(stream).decode(encoding_of(stream, layout), errors="replace").lstrip("\ufeff")


def decoded(stream: BinaryIO, layout: Layout) -> io.TextIOWrapper:
    """Bytes that do not decode become surrogates, for which their own record is rejected."""
    encoding = encoding_of(stream, layout)
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


def _decompressed(stream: BinaryIO, compression: str) -> Any:
    if compression == "bzip2":
        return bz2.BZ2File(stream)
    if compression == "xz":
        return lzma.LZMAFile(stream)
    if compression == "zstd":
        window = {zstd.DecompressionParameter.window_log_max: ZSTD_WINDOW_LOG}
        return zstd.ZstdFile(stream, options=window)  # type: ignore[arg-type]
    return igzip.IGzipFile(fileobj=stream)  # type: ignore[no-untyped-call]
