"""Write vectors to files in an order that depends on their content alone."""

import math
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apache_beam as beam
import pyarrow as pa

from ssokse.corpus import vectors
from transforms.io.prepared import bucket_path
from transforms.io.storage import FILES
from transforms.vectorise import RUN_BYTES

FAN_OUT = 512  # Parts of a run. With more, each would be too small to be worth a read.
_RUN_PREFIX = "run-"


class WriteBuckets(beam.PTransform):  # type: ignore[misc]
    """Sorts tables of vectors into `count` files under `folder`.

    This is an external radix sort, because a local runner would shuffle in memory. Each table is
    first written as a run, divided among ranges of buckets. Each range then gathers its part of
    every run, and divides that again, until a range is one bucket. So a run is read in a bounded
    number of parts however large the corpus is. Only runs whose paths reach the next step are read,
    so a retried bundle doubles nothing.
    """

    def __init__(self, folder: str, count: int) -> None:
        super().__init__()
        self.folder, self.count = folder, count

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        folder, count = self.folder, self.count
        ranges = _divided(range(count))
        runs = beam.pvalue.AsList(tables | beam.Map(_write_run, ranges, folder, count))
        shares = tables.pipeline | beam.Create(enumerate(ranges)) | beam.Map(_share, runs)
        while len(ranges[0]) > 1:
            shares |= f"Divide{len(ranges[0])}" >> beam.FlatMap(_divide, folder, count)
            shares |= f"Spread{len(ranges[0])}" >> beam.Reshuffle()
            ranges = _divided(ranges[0])
        return shares | beam.Map(_gather, folder)


def delete_runs(folder: str) -> None:
    """Call once the pipeline has ended, when no retry can need them."""
    FILES.delete(folder, [name for name in FILES.names(folder) if name.startswith(_RUN_PREFIX)])


@dataclass(frozen=True)
class _Share:
    """The vectors of some buckets, which are one part of each of these runs."""

    part: int
    buckets: range
    runs: list[str]

    def tables(self) -> Iterator[pa.Table]:
        return (FILES.read_table(run, self.part) for run in self.runs)


def _share(numbered: tuple[int, range], runs: Iterable[str]) -> _Share:
    return _Share(*numbered, list(runs))


def _divided(buckets: range) -> list[range]:
    size = math.ceil(len(buckets) / FAN_OUT)
    return [buckets[start : start + size] for start in range(0, len(buckets), size)]


def _write_run(table: pa.Table, ranges: list[range], folder: str, count: int) -> str:
    path = f"{folder}/{_RUN_PREFIX}{uuid.uuid4().hex}.arrow"
    FILES.write_tables(path, vectors.buckets(table, count, [each.start for each in ranges]))
    return path


def _divide(share: _Share, folder: str, count: int) -> list[_Share]:
    ranges = _divided(share.buckets)
    runs = [_write_run(table, ranges, folder, count) for table in _joined(share.tables())]
    return [_Share(part, buckets, runs) for part, buckets in enumerate(ranges)]


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Into tables of about a run's size."""
    held, size = [], 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) >= RUN_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _gather(share: _Share, folder: str) -> None:
    (bucket,) = share.buckets
    FILES.write_tables(bucket_path(folder, bucket), [vectors.in_order(share.tables())])
