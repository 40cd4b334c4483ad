"""A model as named parts, and back. Any older format is migrated as it is read."""

import io
import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ssokse.errors import DataError
from ssokse.model.model import Model
from ssokse.store import format1, format2
from ssokse.store.format2 import Stored

FORMAT = 2
PARTS = DESCRIPTION, ARRAYS, LABELLED = "model.json", "arrays.npz", "labelled.arrow"
_MIGRATIONS = {1: format1.to_format_2}  # Each leads to the next format.


def check_format(found: int, folder: str) -> None:
    if found > FORMAT:
        raise DataError(f"{folder} is in model format {found}, newer than {FORMAT}; upgrade ssokse")


def encode(model: Model) -> dict[str, bytes]:
    description, arrays, labelled = format2.encode(model)
    assert labelled is not None
    packed, table = io.BytesIO(), io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(table, labelled.schema, options=options) as writer:
        writer.write_table(labelled.combine_chunks())
    text = json.dumps(description | {"format": FORMAT}, indent=1, sort_keys=True)
    return {DESCRIPTION: text.encode(), ARRAYS: packed.getvalue(), LABELLED: table.getvalue()}


def decode(read: Callable[[str], bytes], folder: str, labelled: bool) -> Model:
    """`read` gives a part by its name. Without `labelled`, what only an update needs is unread."""
    description = json.loads(read(DESCRIPTION))
    check_format(description["format"], folder)
    stored = Stored(
        description,
        dict(np.load(io.BytesIO(read(ARRAYS)), allow_pickle=False)),
        pa.ipc.open_file(read(LABELLED)).read_all() if labelled else None,
    )
    try:
        for older in range(description["format"], FORMAT):
            stored = _MIGRATIONS[older](stored)
        return format2.decode(stored)
    except KeyError as missing:
        raise DataError(f"the model is damaged: {folder} lacks {missing}") from None
