"""What a path that a user gives names: one file, a folder's files, or a glob's matches."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from ssokse.errors import UsageError
from transforms.io.storage import FILES, File, absolute, is_local

_WILDCARD = re.compile(r"[*?\[]")


class Match(NamedTuple):
    """One file that was named or matched, or every file at any depth in one such folder."""

    files: list[File]
    folder: str | None = None


def matches(path: str) -> list[Match]:
    """A file or a folder of exactly this name wins over reading the name as a glob."""
    full = absolute(path)
    if not is_local(full) and _WILDCARD.search(full.split("/")[2]):
        raise UsageError(f"{path} has a wildcard in its bucket's name")
    if FILES.exists(full):
        return [Match([FILES.stat(full)])]
    if files := FILES.under(full):
        return [Match(files, full)]
    if not is_local(full):
        return _matching_objects(path)
    paths = map(absolute, glob.glob(os.path.expanduser(path), recursive=True))
    return [Match(FILES.under(p), p) if os.path.isdir(p) else Match([FILES.stat(p)]) for p in paths]


def _matching_objects(pattern: str) -> list[Match]:
    """What `glob.glob` would find on a disk, taking each "/" of an object's name for a folder."""
    wildcard = _WILDCARD.search(pattern)
    if not wildcard:
        return []
    wanted, folders_only = pattern.rstrip("/").split("/"), pattern.endswith("/")
    files: list[Match] = []
    folders: dict[str, list[File]] = defaultdict(list)
    for file in FILES.starting_with(pattern[: wildcard.start()]):
        parts = file.path.split("/")
        for depth in _matching_depths(parts, wanted):
            if depth < len(parts):
                folders["/".join(parts[:depth])].append(file)
            elif not folders_only:
                files.append(Match([file]))
    return files + [Match(held, folder) for folder, held in folders.items()]


def _matching_depths(parts: Sequence[str], pattern: Sequence[str]) -> set[int]:
    """Each number of leading parts that the whole pattern matches."""
    depths = {0}
    for wanted in pattern:
        depths.discard(len(parts))  # A file has nothing beneath it.
        if wanted == "**":  # Any number of parts, or none, that are not hidden.
            for depth, part in enumerate(parts):
                if depth in depths and not part.startswith("."):
                    depths.add(depth + 1)
        else:
            depths = {n + 1 for n in depths if _fits(parts[n], wanted)}
    return depths


def _fits(name: str, pattern: str) -> bool:
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and fnmatchcase(name, pattern)
