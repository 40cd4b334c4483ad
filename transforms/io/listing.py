"""What a path that a user gives names: one file, a folder's files, or a glob's matches."""

import glob
import os
from typing import NamedTuple

from transforms.io.storage import FILES, File, absolute, is_local


class Match(NamedTuple):
    """One file that was named or matched, or every file at any depth in one such folder."""

    files: list[File]
    folder: str | None = None


def matches(path: str) -> list[Match]:
    """A file or a folder of exactly this name wins over reading the name as a glob."""
    full = absolute(path)
    if FILES.exists(full):
        return [Match([FILES.stat(full)])]
    if files := FILES.under(full):
        return [Match(files, full)]
    if not is_local(full):
        return [Match([file]) for file in FILES.match(path)]
    paths = map(absolute, glob.glob(os.path.expanduser(path), recursive=True))
    return [Match(FILES.under(p), p) if os.path.isdir(p) else Match([FILES.stat(p)]) for p in paths]
