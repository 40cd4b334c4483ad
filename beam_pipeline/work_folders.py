"""The folders that a corpus is prepared in, and what may be deleted from them."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from ssokse.errors import UsageError
from ssokse.store.files import LOCK, PARTIAL
from ssokse.store.versions import SCRATCH
from transforms.io.prepared import INDEX, TRANSFORM_FOLDERS
from transforms.io.storage import FILES, is_local

_PART = "vectors-[0-9a-f]{32}/"
_TRANSFORM = f"({'|'.join(TRANSFORM_FOLDERS)}).+"
_OURS = re.compile(rf"({INDEX}|{LOCK}|{_PART}[-\w]+\.(arrow|json)|({_PART})?{_TRANSFORM}){PARTIAL}")


@contextmanager
def new_part(output: str) -> Iterator[str]:
    """A new folder under `output`. Earlier ones are deleted if the block succeeds."""
    part = f"vectors-{uuid.uuid4().hex}"
    for name in FILES.names(output):
        if not _OURS.fullmatch(name):
            raise UsageError(f"{output} holds {name}, which is not prepared data; use another")
    with FILES.lock(output):
        yield f"{output}/{part}"
        current = (INDEX, LOCK, part, *TRANSFORM_FOLDERS)
        stale = (name for name in FILES.names(output) if not name.startswith(current))
        FILES.delete(output, list(filter(_OURS.fullmatch, stale)))


@contextmanager
def scratch(parent: str) -> Iterator[str]:
    """A folder that a cluster's workers can reach, under one whose lock the caller holds."""
    ours = f"{SCRATCH}/{uuid.uuid4().hex}"
    try:
        yield f"{parent}/{ours}"
    finally:
        # Only a real lock proves that other scratch folders are those of dead runs.
        swept = SCRATCH if is_local(parent) else ours
        FILES.delete(parent, [f"{swept}/{name}" for name in FILES.names(f"{parent}/{swept}")])
