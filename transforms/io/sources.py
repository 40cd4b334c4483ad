"""From the paths that a user gives to the pieces of work that workers read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from ssokse.errors import DataError, SsokseError
from ssokse.layout import Format, Layout
from transforms.io.fields import partitions
from transforms.io.listing import matches
from transforms.io.storage import FILES, File, absolute, is_local

PIECE_BYTES = 32 << 20
COMPRESSION_RATIO = 4  # About what gzip and zstd make of prose.
FILES_A_PIECE = 1000
SMALL_FILE_BYTES = 256 << 10  # Below this, a shard of its own costs more than the file's text.
# A shard is kept or scored again as a whole, so a few small files do better with one each.
MANY_SMALL_FILES = 100

_COMPRESSIONS = {
    **dict.fromkeys([".gz", ".gzip"], "gzip"),
    **dict.fromkeys([".zst", ".zstd"], "zstd"),
    ".bz2": "bzip2",
    ".xz": "xz",
}
_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], Format.JSONL),
    **dict.fromkeys([".parquet", ".pq", ".parq"], Format.PARQUET),
    **dict.fromkeys([".tsv", ".tab"], Format.TSV),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], Format.XLSX),
    **dict.fromkeys([".ft", ".train", ".valid", ".test"], Format.LINES),
    **dict.fromkeys([".txt", ".text"], Format.TEXT),
    ".csv": Format.CSV,
}
# Parquet compresses its own pages, so such an ending only names their codec.
_PARQUET_CODEC = re.compile(r"\.(parquet|pq|parq)\.(gz|gzip|zstd?|snappy|lz4|br|brotli)$", re.I)
# Hidden folders, and those where macOS, Hadoop, Spark, Hive and Impala keep work that is not data.
_SCRATCH_FOLDER = re.compile(
    r"\.|__MACOSX|_temporary|_tmp[._]|_tmp$|_task_tmp|_SCRATCH|_spark_metadata|_impala_insert"
).match
# Hidden files, Excel's locks, EMR's stand-ins for folders, checksums, and copies under way.
_NOT_DATA = re.compile(
    r"^(\.|~\$|_tmp\.|Thumbs\.db$|desktop\.ini$)|(_\$folder\$|\.crc|\._COPYING_)$"
)
# By the path of its log within it, each kind of table whose folder keeps files that it has dropped.
_LOGS = {
    "Delta": re.compile(r"/_delta_log/"),
    "Hudi": re.compile(r"/\.hoodie/"),
    "Iceberg": re.compile(r"/metadata/[^/]+\.metadata\.json(\.gz)?$"),
}


@dataclass(frozen=True)
class Piece:
    """Several whole files, or the records that start within a byte range of one."""

    files: tuple[File, ...]
    start: int = 0
    end: int | None = None
    numeric_partitions: frozenset[str] = frozenset()  # Those that are whole numbers in all files.

    @property
    def size(self) -> int:
        return (self.end or sum(file.size for file in self.files)) - self.start

    @property
    def unpacked_size(self) -> int:
        return self.size if self.end else sum(map(unpacked_size, self.files))


def unpacked_size(file: File) -> int:
    return file.size * (COMPRESSION_RATIO if compression_of(file.path) else 1)


def compression_of(path: str) -> str | None:
    if _PARQUET_CODEC.search(path):
        return None
    return _COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def format_of(path: str, layout: Layout) -> Format | None:
    if layout.format:
        return Format(layout.format)
    if compression_of(path) or _PARQUET_CODEC.search(path):
        path = os.path.splitext(path)[0]
    return _FORMATS.get(os.path.splitext(path)[1].lower())


def stem_of(path: str) -> str:
    """The file's name, without the endings of its format and its compression."""
    if compression_of(path) or _PARQUET_CODEC.search(path):
        path = os.path.splitext(path)[0]
    return os.path.splitext(os.path.basename(path))[0]


def find_files(paths: Iterable[str], layout: Layout, ours: Sequence[str] = ()) -> list[File]:
    """Every file that the paths name, once. Folders and globs skip the paths in `ours`."""
    found: dict[str, File] = {}
    for path in paths:
        files = [file for match in matches(path) for file in match.files]
        if [file.path for file in files] != [absolute(path)]:
            others = [f for f in files if not any(f"{f.path}/".startswith(f"{p}/") for p in ours)]
            if files and not others:
                raise DataError(
                    f"no input file at {path}, except within this run's own --output or --model; "
                    "give that a folder of its own"
                )
            files = _data_files(path, others, layout)
        if not files:
            raise DataError(f"no input file at {path}")
        for file in files:
            if not format_of(file.path, layout):
                raise DataError(
                    f"cannot tell the format of {file.path} from its name; "
                    "pass --format, or leave the file out with a glob"
                )
            found.setdefault(
                os.path.realpath(file.path) if is_local(file.path) else file.path, file
            )
    return sorted(found.values())


def split(
    files: Iterable[File],
    layout: Layout,
    piece_bytes: int = PIECE_BYTES,
    apart: bool = False,
    beside: Iterable[str] = (),
) -> list[Piece]:
    """Pieces, largest first, so that dealing them out in turn balances the workers.

    With `apart`, only text files share a piece. `beside` are the paths of the corpus's other
    files, which are not read but have a say in the types of partition columns.
    """
    files = list(files)
    numeric = numeric_partitions([*beside, *(file.path for file in files)])
    small = {file.path for file in files if file.size < min(SMALL_FILE_BYTES, piece_bytes)}
    if apart or len(small) < MANY_SMALL_FILES:
        small = set()
    pieces: list[Piece] = []
    sharing: list[File] = []
    for file in files:
        if file.path in small or format_of(file.path, layout) == Format.TEXT:
            sharing.append(file)
        elif file.size and not file.gzipped and splittable(file.path, layout):
            count = -(-file.size // piece_bytes)
            cuts = [file.size * n // count for n in range(count + 1)]
            pieces += (Piece((file,), start, end, numeric) for start, end in pairwise(cuts))
        else:
            pieces.append(Piece((file,), numeric_partitions=numeric))
    pieces += (Piece(group, numeric_partitions=numeric) for group in _groups(sharing, piece_bytes))
    return sorted(pieces, key=lambda piece: -piece.size)


def splittable(path: str, layout: Layout) -> bool:
    kind = format_of(path, layout)
    if compression_of(path):
        return False
    return kind == Format.PARQUET or (kind == Format.JSONL and layout.utf8)


def _groups(files: Iterable[File], piece_bytes: int) -> Iterator[tuple[File, ...]]:
    group: list[File] = []
    size = 0
    for file in files:
        group.append(file)
        size += file.size
        if len(group) == FILES_A_PIECE or size >= piece_bytes:
            yield tuple(group)
            group, size = [], 0
    if group:
        yield tuple(group)


def numeric_partitions(paths: Iterable[str]) -> frozenset[str]:
    """The columns that hold only whole numbers. As in Spark and Arrow, month=01 is the number 1."""
    numeric: dict[str, bool] = {}
    for folder in set(map(os.path.dirname, paths)):
        for name, value in partitions(f"{folder}/").items():
            fits = value is None or bool(re.fullmatch(r"-?[0-9]{1,18}", value))
            numeric[name] = numeric.get(name, True) and fits
    return frozenset(name for name in numeric if numeric[name])


def _data_files(path: str, files: list[File], layout: Layout) -> list[File]:
    """Of the files in a folder or a glob's matches, those that hold documents."""
    root = absolute(path)
    while not all(file.path.startswith(f"{root}/") for file in files):
        root = root.rpartition("/")[0]  # Up to the folder in which a glob starts.

    def wanted(file: File) -> bool:
        *folders, name = file.path[len(root) + 1 :].split("/")
        marker = name.startswith("_") and not format_of(name, Layout())  # Such as _SUCCESS.
        return not (marker or _NOT_DATA.search(name) or any(map(_SCRATCH_FOLDER, folders)))

    if any(format_of(file.path, layout) == Format.PARQUET for file in files):
        _refuse_managed_table(path, root, files)
    return list(filter(wanted, files))


def _refuse_managed_table(path: str, root: str, files: list[File]) -> None:
    # The path may name only a table's data or one partition, with the log further up.
    table = re.sub(r"((?<!/)/data)?(/[^/=]+=[^/]*)*$", "", root, count=1)
    nearby: list[File] = []
    if table != absolute(path):  # Otherwise the files are all that the folder holds.
        with suppress(OSError, SsokseError):  # The user may be allowed to list only the data.
            for folder in "_delta_log", ".hoodie", "metadata":
                nearby += FILES.under(f"{table}/{folder}")
    for file in (*files, *nearby):
        for kind, log in _LOGS.items():
            if log.search(file.path, len(table)):
                raise DataError(
                    f"{path} holds files of a {kind} table, whose folder keeps deleted and "
                    "replaced rows beside the live ones; export the table to plain Parquet"
                )
