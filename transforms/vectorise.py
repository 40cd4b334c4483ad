"""Turn documents into bag-of-words vectors over a fixed vocabulary."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from ssokse.corpus import vectors
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCounter
from transforms.io.records import sources_of
from transforms.io.storage import FILES

RUN_BYTES = 32 << 20  # Vectors that a worker holds before it writes them out.


class Vectorise(beam.PTransform):  # type: ignore[misc]
    """Record batches to tables of vectors, over the terms in the Arrow file `vocabulary`."""

    def __init__(self, analyser: Analyser, vocabulary: str, seed: int) -> None:
        super().__init__()
        self.step = _Vectorise(analyser, vocabulary, seed)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return documents | beam.ParDo(self.step)


class _Vectorise(beam.DoFn):  # type: ignore[misc]
    def __init__(self, analyser: Analyser, vocabulary: str, seed: int) -> None:
        self.analyser, self.vocabulary, self.seed = analyser, vocabulary, seed

    def start_bundle(self) -> None:
        terms = FILES.read_table(self.vocabulary)["term"].to_pylist()
        self.counter, self.held = TermCounter(self.analyser, terms), list[pa.Table]()

    def process(self, documents: pa.RecordBatch) -> Iterator[pa.Table]:
        counted = self.counter.count(documents["text"])
        labels = documents["labels"], documents["not_labels"]
        source = pa.array(sources_of(documents["origin"]))
        self.held.append(
            vectors.vectors(*counted, *labels, documents["text"], self.seed, self.analyser, source)
        )
        Metrics.counter("ssokse", "vectorised").inc(len(documents))
        if sum(table.drop_columns("text").nbytes for table in self.held) >= RUN_BYTES:
            yield pa.concat_tables(self.held)
            self.held = []

    def finish_bundle(self) -> Iterator[Any]:
        if self.held:
            yield GlobalWindows.windowed_value(pa.concat_tables(self.held))
        self.held = []
