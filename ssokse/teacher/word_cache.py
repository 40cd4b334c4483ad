"""Keep the vectors of single words between trainings, in the user's cache folder."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ssokse.native.arrays import Array

Tokens = Sequence[Sequence[int]]
_VERSION = 1  # Raise it when a change to the graph changes the vectors.


def cached(teacher: str, tokens: Tokens, embed: Callable[[Tokens], Array], width: int) -> Array:
    """`embed(tokens)`, of which only what is new to this teacher's digest is run.

    The vectors are the same with the cache as without, so one that fails is passed over.
    """
    keys = [hashlib.sha256(repr(list(ids)).encode()).digest()[:12] for ids in tokens]
    known: dict[bytes, bytes] = {}
    with suppress(OSError, RuntimeError, sqlite3.Error), closing(_open(teacher)) as database:
        wanted = set(keys)
        known = {k: v for k, v in database.execute("SELECT key, vector FROM words") if k in wanted}

    missing = {key: ids for key, ids in zip(keys, tokens, strict=True) if key not in known}
    vectors = embed(list(missing.values())).astype("<f2")
    new = dict(zip(missing, map(np.ndarray.tobytes, vectors), strict=True))
    with (
        suppress(OSError, RuntimeError, sqlite3.Error),
        closing(_open(teacher)) as database,
        database,
    ):
        database.executemany("INSERT OR IGNORE INTO words VALUES (?, ?)", new.items())
    known |= new
    joined = b"".join(known[key] for key in keys)
    return np.frombuffer(joined, "<f2").reshape(-1, width).astype(np.float32)


def _open(teacher: str) -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ssokse")
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Private, as it tells a corpus's words.
    database = sqlite3.connect(folder / f"words-{_VERSION}-{teacher}.sqlite")
    database.execute("CREATE TABLE IF NOT EXISTS words (key BLOB PRIMARY KEY, vector BLOB)")
    return database
