"""Bag-of-words shards in a repeatable order, and the sample that the budget comes from."""

import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from ssokse.corpus import vectors
from ssokse.text.analyser import Analyser
from ssokse.text.scan import TermCounter
from transforms.io.storage import FILES
from transforms.smallest import KeepSmallest

RUN_BYTES = 32 << 20  # Vectors that a worker holds before it writes them out.


def bucket_path(folder: str, bucket: int) -> str:
    return f"{folder}/vectors-{bucket:05d}.arrow"


class Vectorise(beam.PTransform):  # type: ignore[misc]
    """Record batches to tables of vectors, over the terms in the Arrow file `vocabulary`."""

    def __init__(self, analyser: Analyser, vocabulary: str, seed: int) -> None:
        super().__init__()
        self.step = _Vectorise(analyser, vocabulary, seed)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return documents | beam.ParDo(self.step)


class SampleBudget(beam.PTransform):  # type: ignore[misc]
    """Tables of vectors to one table of those with the smallest seeded hashes."""

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.CombineGlobally(KeepSmallest(vectors.sample, vectors.SAMPLE_SIZE))


class WriteBuckets(beam.PTransform):  # type: ignore[misc]
    """Sorts vectors into `count` files by way of the disk, since a local shuffle is in memory.

    Only runs that reach the second step are read, so a retried bundle doubles nothing.
    """

    def __init__(self, folder: str, count: int) -> None:
        super().__init__()
        self.folder, self.count = folder, count

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        runs = beam.pvalue.AsList(tables | beam.Map(_write_run, self.folder, self.count))
        return (
            tables.pipeline | beam.Create(range(self.count)) | beam.Map(_gather, self.folder, runs)
        )


class _Vectorise(beam.DoFn):  # type: ignore[misc]
    def __init__(self, analyser: Analyser, vocabulary: str, seed: int) -> None:
        self.analyser, self.vocabulary, self.seed = analyser, vocabulary, seed

    def start_bundle(self) -> None:
        terms = FILES.read_table(self.vocabulary)["term"].to_pylist()
        self.counter, self.held = TermCounter(self.analyser, terms), list[pa.Table]()

    def process(self, documents: pa.RecordBatch) -> Iterator[pa.Table]:
        counted = self.counter.count(documents["text"])
        labels = documents["labels"], documents["not_labels"]
        self.held.append(vectors.vectors(*counted, *labels, self.seed))
        Metrics.counter("ssokse", "vectorised").inc(len(documents))
        if sum(table.nbytes for table in self.held) >= RUN_BYTES:
            yield pa.concat_tables(self.held)
            self.held = []

    def finish_bundle(self) -> Iterator[Any]:
        if self.held:
            yield GlobalWindows.windowed_value(pa.concat_tables(self.held))
        self.held = []


def _write_run(table: pa.Table, folder: str, count: int) -> str:
    path = f"{folder}/run-{uuid.uuid4().hex}.arrow"
    FILES.write_tables(path, vectors.buckets(table, count))
    return path


def _gather(bucket: int, folder: str, runs: list[str]) -> None:
    table = vectors.in_order(FILES.read_table(run, bucket) for run in runs)
    FILES.write_tables(bucket_path(folder, bucket), [table])
