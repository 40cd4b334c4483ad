"""The format of a prepared corpus.

An index names the one folder of Arrow files that is current. Beside the index stands
tf.Transform's output, which is for users' own TensorFlow code: training does not read it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import pyarrow as pa

from ssokse.corpus.corpus import Corpus, Lesson
from ssokse.corpus.label_checks import ExpectedLabels, label_problems, refuse
from ssokse.corpus.vectors import with_all_columns
from ssokse.errors import DataError
from ssokse.text.analyser import Analyser
from transforms.io.claims import place_of
from transforms.io.storage import FILES, absolute

FORMAT = 2  # Format 1 had no texts or identities among its vectors, which then read as null.
INDEX = "prepared.json"
VOCABULARY = "vocabulary.arrow"  # A row for each column of the vectors, in their order.
SAMPLE = "sample.arrow"  # The vectors that the budget is drawn from.
LABELLED = "labelled.arrow"  # The labelled documents' claims. Release 0.1.0 kept only ids here.
TAUGHT_TEXTS, TAUGHT_WORDS = "taught-texts.arrow", "taught-words.arrow"  # A teacher's vectors.
TRANSFORM_FOLDERS = ("transform_fn/", "transformed_metadata/")  # tf.Transform's own names.


class Counts(TypedDict):
    """What became of the input's records: read = documents + rejected + skipped."""

    read: int
    rejected: int
    labelled: int
    first_rejection: str | None
    documents: int
    skipped: int  # Copies of a labelled document.


@dataclass(frozen=True)
class Prepared:
    """A corpus whose vocabulary and vectors have been written under `folder`."""

    folder: str
    settings: dict[str, Any]  # Those that shaped it, which training cannot change.
    analyser: Analyser
    counts: Counts
    buckets: int  # The first holds the labelled vectors.
    doubts_empty: bool  # Whether no flag said what `[]` means.
    teacher: str | None = None  # The name of the one whose lesson is stored beside them.

    def check_labels(self, expected: ExpectedLabels) -> None:
        """For a corpus that was prepared before it was known which labels to expect."""
        claims = FILES.read_table(f"{self.folder}/{LABELLED}")
        place: Callable[[int], str] | None = partial(place_of, claims)
        if "labels" not in claims.schema.names:
            claims, place = FILES.read_table(bucket_path(self.folder, 0)), None
        refuse(label_problems(expected.changes.read(claims), expected, place))

    def corpus(self) -> Corpus:
        labelled, *unlabelled = (bucket_path(self.folder, n) for n in range(self.buckets))
        return Corpus(
            self.analyser,
            FILES.read_table(f"{self.folder}/{VOCABULARY}"),
            self.counts["documents"],
            _read_vectors(f"{self.folder}/{SAMPLE}"),
            _read_vectors(labelled),
            lambda: map(_read_vectors, unlabelled),
            _read_lesson(self.folder) if self.teacher else None,
        )


def bucket_path(folder: str, bucket: int) -> str:
    return f"{folder}/vectors-{bucket:05d}.arrow"


def copy_transform(source: str, target: str) -> None:
    """Copy tf.Transform's output, which TensorFlow itself cannot write to every store."""
    for name in _transform_files(source):
        FILES.write(f"{target}/{name}", FILES.read(f"{source}/{name}"))


def publish(prepared: Prepared) -> None:
    """Make `prepared` the corpus of its parent folder.

    The old transform goes before the index changes and the new one comes after, so a run that is
    killed never leaves a transform whose columns are those of other vectors.
    """
    output, _, part = prepared.folder.rpartition("/")
    index = {
        "format": FORMAT,
        "settings": prepared.settings,
        "analyser": prepared.analyser.to_json(),
        "counts": prepared.counts,
        "buckets": prepared.buckets,
        "doubts_empty": prepared.doubts_empty,
        "teacher": prepared.teacher,
        "part": part,
    }
    FILES.delete(output, _transform_files(output))
    FILES.write(f"{output}/{INDEX}", json.dumps(index, indent=1).encode())
    copy_transform(prepared.folder, output)
    FILES.delete(prepared.folder, _transform_files(prepared.folder))


def read_index(output: str) -> Prepared:
    """The corpus that `ssokse prepare` left at `output`."""
    output = absolute(output)
    unreadable = f"{output} holds no prepared corpus that this ssokse reads; prepare it again"
    try:
        index = json.loads(FILES.read(f"{output}/{INDEX}"))
        stored_format = index["format"]
        prepared = Prepared(
            folder=f"{output}/{index['part']}",
            settings=index["settings"],
            analyser=Analyser.from_json(index["analyser"]),
            counts=index["counts"],
            buckets=index["buckets"],
            doubts_empty=index["doubts_empty"] if stored_format > 1 else True,
            teacher=index["teacher"] if stored_format > 1 else None,
        )
    except (OSError, ValueError, KeyError, TypeError):
        raise DataError(unreadable) from None
    if stored_format > FORMAT:
        raise DataError(unreadable)
    return prepared


def write_lesson(folder: str, lesson: Lesson) -> None:
    """The rows of sampled texts have no span, and those of stems have no piece."""
    for name, vectors, last in (
        (TAUGHT_TEXTS, lesson.text_vectors, lesson.spans),
        (TAUGHT_WORDS, lesson.word_vectors, pa.array(lesson.pieces, pa.large_string())),
    ):
        texts = pa.concat_arrays([pa.nulls(len(vectors) - len(last), last.type), last])
        columns = {"text": texts, "vector": pa.FixedShapeTensorArray.from_numpy_ndarray(vectors)}
        table = pa.table(columns, metadata={"teacher": lesson.teacher})
        FILES.write_tables(f"{folder}/{name}", [table])


def _read_lesson(folder: str) -> Lesson:
    texts, words = (FILES.read_table(f"{folder}/{name}") for name in (TAUGHT_TEXTS, TAUGHT_WORDS))
    return Lesson(
        teacher=texts.schema.metadata[b"teacher"].decode(),
        spans=texts["text"].drop_null().combine_chunks(),
        text_vectors=texts["vector"].combine_chunks().to_numpy_ndarray(),
        pieces=words["text"].drop_null().to_pylist(),
        word_vectors=words["vector"].combine_chunks().to_numpy_ndarray(),
    )


def _read_vectors(path: str) -> pa.Table:
    return with_all_columns(FILES.read_table(path))


def _transform_files(folder: str) -> list[str]:
    return [name for name in FILES.names(folder) if name.startswith(TRANSFORM_FOLDERS)]
