"""What flows from the readers to the rest of a pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.vectors import LABEL_LIST, Source
from ssokse.native.arrays import Array
from transforms.io.sources import Piece

MAX_RECORD_BYTES = 32 << 20  # Bounds a worker's memory, and is longer than any book.
TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
BATCH_BYTES = 4 << 20  # Enough that Beam's cost for each element does not show.

KEPT = "kept:"  # Prefix of the columns that are carried to the output.
WHOLE_RECORD = "*"  # The name of a kept column that holds every field, as one JSON object.
# The column of a review sheet that says how each row was chosen, and its values.
SHEET_DRAW, PICKED, RANDOM = "ssokse_draw", "picked", "random"

TEXT_COLUMNS = {"id": pa.string(), "text": pa.large_string()}
# Where labels are read, each document also says where it stands, for messages and corrections.
LABEL_COLUMNS = {
    "labels": LABEL_LIST,  # Null: unlabelled.
    "not_labels": LABEL_LIST,  # Not null: labels in neither list were not checked.
    "origin": pa.int8(),
    "file": pa.string(),
    "unit": pa.string(),
    "position": pa.int64(),
}


class Origin(IntEnum):
    """The form in which a record gave its labels."""

    LIST = 0
    TICKS = 1  # A yes or a no for each label, in columns or in an object.
    ANSWER = 2  # A filled row of a review sheet.
    RANDOM_ANSWER = 3  # One of those that the sheet marks as drawn at random.


def is_answer(origins: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.is_in(origins, pa.array([Origin.ANSWER, Origin.RANDOM_ANSWER], pa.int8()))


def sources_of(origins: pa.Array | pa.ChunkedArray) -> Array:
    """Each record's `Source`."""
    sources = np.full(len(Origin), Source.CORPUS, np.int8)
    sources[Origin.ANSWER], sources[Origin.RANDOM_ANSWER] = Source.PICKED, Source.RANDOM
    return np.asarray(sources[np.asarray(origins)])


class Problem(NamedTuple):
    """Stands in for a record that could not be parsed."""

    reason: str
    labelled: bool = False


class Rejection(NamedTuple):
    file: str
    position: int
    unit: str  # "byte", counted from 0, or "row", counted from 1
    reason: str
    labelled: bool

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.position}: {self.reason}"


Record = Mapping[str, Any] | Problem
Row = tuple[int, Record]  # With its position in its file.


class Place(NamedTuple):
    """A batch's place in its piece. The last batch is empty and only marks the end."""

    piece: Piece
    number: int
    last: bool


@dataclass
class Batch:
    """Documents (id, text, any labels, any kept fields) and the records refused among them."""

    documents: pa.RecordBatch
    rejected: list[Rejection] = field(default_factory=list)
    place: Place | None = None  # Set by `ReadDocuments`, for the step that writes shards.
    found: frozenset[str] = frozenset()  # Of the fields that flags name, those that occur here.


def kept_columns(documents: pa.RecordBatch | pa.Table) -> dict[str, pa.Array]:
    names = (name for name in documents.schema.names if name.startswith(KEPT))
    return {name.removeprefix(KEPT): documents[name] for name in names}


def undecodable(encoding: str) -> str:
    return f"the text is not valid {encoding}; if the file has another encoding, pass --encoding"
