"""Write vectors to files in an order that depends on their content alone."""

import uuid

import apache_beam as beam
import pyarrow as pa

from ssokse.corpus import vectors
from transforms.io.prepared import bucket_path
from transforms.io.storage import FILES

_RUN_PREFIX = "run-"


class WriteBuckets(beam.PTransform):  # type: ignore[misc]
    """Sorts tables of vectors into `count` files under `folder`.

    This is an external bucket sort, because a local runner would shuffle in memory. Each table is
    first written as a run, divided by bucket. Each bucket then gathers its part of every run.
    Only runs whose paths reach that step are read, so a retried bundle doubles nothing.
    """

    def __init__(self, folder: str, count: int) -> None:
        super().__init__()
        self.folder, self.count = folder, count

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        runs = tables | beam.Map(_write_run, self.folder, self.count)
        buckets = tables.pipeline | beam.Create(range(self.count))
        return buckets | beam.Map(_gather, self.folder, beam.pvalue.AsList(runs))


def delete_runs(folder: str) -> None:
    """Call once the pipeline has ended, when no retry can need them."""
    FILES.delete(folder, [name for name in FILES.names(folder) if name.startswith(_RUN_PREFIX)])


def _write_run(table: pa.Table, folder: str, count: int) -> str:
    path = f"{folder}/{_RUN_PREFIX}{uuid.uuid4().hex}.arrow"
    FILES.write_tables(path, vectors.buckets(table, count))
    return path


def _gather(bucket: int, folder: str, runs: list[str]) -> None:
    table = vectors.in_order(FILES.read_table(run, bucket) for run in runs)
    FILES.write_tables(bucket_path(folder, bucket), [table])
