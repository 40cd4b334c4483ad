"""The folders that a corpus is prepared in, and what may be deleted from them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ssokse.store.folders import FolderKind, OwnedFolder
from ssokse.store.writer import SCRATCH
from transforms.io.prepared import FORMAT, INDEX, TRANSFORM_FOLDERS
from transforms.io.storage import FILES

_HEX = "[0-9a-f]{32}"
_TRANSFORM = (  # The files that tf.Transform writes.
    r"transform_fn/((saved_model|fingerprint)\.pb|assets/terms|variables/variables\.[-\w]+)"
    r"|transformed_metadata/(asset_map|schema\.pbtxt)"
)
_IN_PART = rf"([-\w]+\.(arrow|json)|{_TRANSFORM})"
_PREPARED = FolderKind("prepared data", INDEX, f"vectors-{_HEX}/{_IN_PART}|{_TRANSFORM}", FORMAT)
_SCRATCH = FolderKind("a scratch folder", INDEX, f"{SCRATCH}/{_HEX}/{_IN_PART}", FORMAT)


@dataclass(frozen=True)
class _Index:
    """Enough of a prepared corpus's index to tell that it is one."""

    part: str
    buckets: int


@contextmanager
def new_part(output: str) -> Iterator[str]:
    """A new folder under `output`. Earlier ones are deleted if the block succeeds."""
    folder, part = OwnedFolder(output, _PREPARED, FILES), f"vectors-{uuid.uuid4().hex}"
    found = folder.sole_contents()
    if index := folder.read_index():
        folder.parse(index, _Index)
    elif all(name.startswith(TRANSFORM_FOLDERS) for name in found) and found:
        raise folder.foreign(min(found))  # Someone's own tf.Transform job wrote these.
    with FILES.lock(output):
        earlier = folder.contents()
        yield f"{output}/{part}"
        folder.sweep(name for name in earlier if not name.startswith(TRANSFORM_FOLDERS))


@contextmanager
def scratch(parent: str) -> Iterator[str]:
    """A folder that a cluster's workers can reach, under one whose lock the caller holds."""
    folder, ours = OwnedFolder(parent, _SCRATCH, FILES), f"{SCRATCH}/{uuid.uuid4().hex}"
    try:
        yield f"{parent}/{ours}"
    finally:
        # Only a real lock proves that other scratch folders are those of dead runs.
        folder.sweep(folder.contents(SCRATCH if FILES.can_lock(parent) else ours))
