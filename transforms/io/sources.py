"""From the paths that a user gives to the pieces of work that workers read."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ssokse.errors import DataError
from ssokse.layout import Layout
from transforms.io.listing import Match, matches
from transforms.io.storage import FILES, File, absolute, is_local

PIECE_BYTES = 32 << 20
TEXT_FILES_A_PIECE = 1000
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".ft", ".train", ".valid", ".test"], "lines"),
    **dict.fromkeys([".txt", ".text"], "text"),
    ".csv": "csv",
}


@dataclass(frozen=True)
class Piece:
    """Several whole files, or the records that start within a byte range of one."""

    files: tuple[File, ...]
    start: int = 0
    end: int | None = None

    @property
    def size(self) -> int:
        return (self.end or sum(file.size for file in self.files)) - self.start


def compression_of(path: str) -> str | None:
    return _COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def format_of(path: str, layout: Layout) -> str | None:
    name = os.path.splitext(path)[0] if compression_of(path) else path
    return layout.format or _FORMATS.get(os.path.splitext(name)[1].lower())


def find_files(paths: Iterable[str], layout: Layout, ours: Sequence[str] = ()) -> list[File]:
    """Every file that the paths name, once. Folders and globs skip the paths in `ours`."""
    found: dict[str, File] = {}
    for path in paths:
        files = [file for match in matches(path) for file in _inputs(match)]
        if [file.path for file in files] != [absolute(path)]:
            files = [f for f in files if not any(f"{f.path}/".startswith(f"{p}/") for p in ours)]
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


def split(files: Iterable[File], layout: Layout, piece_bytes: int = PIECE_BYTES) -> list[Piece]:
    """Pieces, largest first, so that dealing them out in turn balances the workers."""
    pieces: list[Piece] = []
    texts: list[File] = []
    text_bytes = 0
    for file in files:
        kind = format_of(file.path, layout)
        if kind == "text":
            texts.append(file)
            text_bytes += file.size
            if len(texts) == TEXT_FILES_A_PIECE or text_bytes >= piece_bytes:
                pieces.append(Piece(tuple(texts)))
                texts, text_bytes = [], 0
        elif file.size and not file.gzipped and splittable(file.path, layout):
            count = -(-file.size // piece_bytes)
            cuts = [file.size * n // count for n in range(count + 1)]
            pieces += map(Piece, [(file,)] * count, cuts, cuts[1:])
        else:
            pieces.append(Piece((file,)))
    pieces += [Piece(tuple(texts))] if texts else []
    return sorted(pieces, key=lambda piece: -piece.size)


def splittable(path: str, layout: Layout) -> bool:
    kind = format_of(path, layout)
    return not compression_of(path) and (kind == "parquet" or (kind == "jsonl" and layout.utf8))


def signature(file: File) -> str:
    """Recognises a file under a new name, by its size and its first and last 64 KiB."""
    with FILES.open(file.path) as stream:
        head = stream.read(1 << 16)
        stream.seek(max(file.size - (1 << 16), len(head)))
        return hashlib.sha256(b"%d %b%b" % (file.size, head, stream.read(1 << 16))).hexdigest()[:16]


def _inputs(match: Match) -> list[File]:
    def wanted(name: str) -> bool:
        # Hidden files, Excel's lock files, and the markers and scratch folders of other jobs.
        *folders, last = name.split("/")
        if any(part.startswith((".", "__MACOSX", "_temporary")) for part in folders):
            return False
        marker = last.startswith("_") and not format_of(last, Layout())
        return not (marker or last.startswith((".", "~$")) or last in ("Thumbs.db", "desktop.ini"))

    if match.folder is None:
        return match.files
    return [file for file in match.files if wanted(file.path[len(match.folder) + 1 :])]
