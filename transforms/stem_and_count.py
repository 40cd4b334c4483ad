"""Drop stopwords, stem the other words, and count the documents that hold each term."""

import zlib
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from ssokse.corpus.vocabulary import add_totals, cut_vocabulary, totals_of
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCollector

PARTITIONS = 8  # Of the terms, so that no one worker adds up all of them.
HELD_TERMS = 300_000  # A worker passes its totals on when it has this many.


class StemAndCount(beam.PTransform):  # type: ignore[misc]
    """Record batches to tables of term totals, among which are the `most` commonest terms.

    The `analyser` holds the stopwords and the stemmer, which for English is Porter's. Stemming and
    counting are one step, so that no list of words is ever built or sent between workers.
    """

    def __init__(self, analyser: Analyser, most: int) -> None:
        super().__init__()
        self.analyser, self.most = analyser, most

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return (
            documents
            | beam.ParDo(_StemAndCount(self.analyser)).with_output_types(tuple[int, Any])
            | beam.CombinePerKey(add_totals)
            | beam.Values()
            | beam.Map(cut_vocabulary, least=1, most=self.most)
        )


class _StemAndCount(beam.DoFn):  # type: ignore[misc]
    def __init__(self, analyser: Analyser) -> None:
        self.analyser = analyser

    def start_bundle(self) -> None:
        self.counter, self.totals = TermCollector(self.analyser), np.zeros(0, np.int64)

    def process(self, documents: pa.RecordBatch) -> Iterator[tuple[int, Any]]:
        counts, _ = self.counter.count(documents["text"])
        totals = np.bincount(counts.indices, minlength=counts.shape[1])
        totals[: len(self.totals)] += self.totals
        self.totals = totals
        Metrics.counter("ssokse", "analysed").inc(len(documents))
        if len(totals) > HELD_TERMS:
            yield from self._partitions()
            self.start_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._partitions())

    def _partitions(self) -> Iterator[tuple[int, pa.Table]]:
        terms, table = self.counter.columns, totals_of(self.counter, self.totals)
        partition = np.array([zlib.crc32(term.encode()) % PARTITIONS for term in terms])
        for key in np.unique(partition):
            yield int(key), table.filter(partition == key)
