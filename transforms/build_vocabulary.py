"""Build the vocabulary with tf.Transform. Nothing else imports it."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from ssokse.native.arrays import blocks
from transforms.io.storage import FILES

_VOCABULARY = "terms"
_CANDIDATES = "candidates.arrow"
_FEATURES = {"term": tf.io.VarLenFeature(tf.string), "documents": tf.io.VarLenFeature(tf.int64)}
_TERMS_PER_ROW = 10_000  # tf.Transform pays for each row, so the terms travel in a few long ones.
_PRUNE_ABOVE = 5_000  # Terms. tf.Transform takes about 100 microseconds for each.


class BuildVocabulary(beam.PTransform):  # type: ignore[misc]
    """Chooses the `most` commonest terms of `totals` that are in at least `least` documents.

    It writes tf.Transform's output to the local `folder`. That transform maps the feature `term`
    to `column`, which is the term's column in the vectors, or -1 for an unknown term.
    """

    def __init__(self, totals: pa.Table, least: int, most: int, folder: str) -> None:
        super().__init__()
        # Beam would take seconds to pickle so many terms as part of the pipeline.
        self.path = f"{folder}/{_CANDIDATES}"
        FILES.write_tables(self.path, [_candidates(totals, least, most).select(list(_FEATURES))])
        self.least, self.most, self.folder = least, most, folder

    def expand(self, pipeline: beam.pvalue.PBegin) -> Any:
        least, most = self.least, self.most

        def preprocess(inputs: dict[str, tf.SparseTensor]) -> dict[str, tf.SparseTensor]:
            vocabulary = tft.vocabulary(
                inputs["term"].values,
                weights=inputs["documents"].values,
                top_k=most,
                frequency_threshold=least,
                vocab_filename=_VOCABULARY,
            )
            return {"column": tft.apply_vocabulary(inputs["term"], vocabulary)}

        rows = pipeline | beam.Create([self.path]) | beam.FlatMap(_long_rows)
        dataset = rows, tft.DatasetMetadata.from_feature_spec(_FEATURES)
        with tft_beam.Context(temp_dir=f"{self.folder}/scratch"):
            transform = dataset | tft_beam.AnalyzeDataset(preprocess)
            return transform | tft_beam.WriteTransformFn(self.folder)


def read_vocabulary(folder: str, totals: pa.Table) -> pa.Table:
    """The rows of `totals` that tf.Transform chose, in the order of their columns."""
    chosen = tft.TFTransformOutput(folder).vocabulary_by_name(_VOCABULARY)
    terms = pa.array([term.decode() for term in chosen], pa.string())
    return totals.take(pc.index_in(terms, totals["term"]))


def _long_rows(path: str) -> Iterator[dict[str, list[Any]]]:
    table = FILES.read_table(path)
    return (table[part].to_pydict() for part in blocks(len(table), _TERMS_PER_ROW))


def _candidates(totals: pa.Table, least: int, most: int) -> pa.Table:
    """A long table loses the terms that cannot pass: too rare, or behind `most` commoner ones."""
    if len(totals) <= _PRUNE_ABOVE:
        return totals
    documents = totals["documents"].to_numpy()
    if len(documents) > most:
        least = max(least, np.sort(documents)[-most])
    return totals.filter(documents >= least)
