"""A seeded sample that does not depend on how the work was shared out."""

from collections.abc import Callable, Iterable

import apache_beam as beam
import pyarrow as pa


class KeepSmallest(beam.CombineFn):  # type: ignore[misc]
    """Bottom-k sampling: `keep(tables, size)` gives the `size` rows with the smallest hashes."""

    def __init__(self, keep: Callable[[Iterable[pa.Table], int], pa.Table], size: int) -> None:
        self.keep, self.size = keep, size

    def create_accumulator(self) -> pa.Table:
        return self.keep([], self.size)

    def add_input(self, kept: pa.Table, table: pa.Table) -> pa.Table:
        return self.keep([kept, table], self.size)

    def merge_accumulators(self, tables: Iterable[pa.Table]) -> pa.Table:
        kept = self.create_accumulator()
        for table in tables:
            kept = self.add_input(kept, table)
        return kept

    def extract_output(self, kept: pa.Table) -> pa.Table:
        return kept
