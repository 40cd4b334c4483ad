"""Cut the vocabulary with tf.Transform. Nothing else imports it."""

from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from ssokse.native.arrays import blocks

_NAME = "terms"
_FEATURES = {"term": tf.io.VarLenFeature(tf.string), "documents": tf.io.VarLenFeature(tf.int64)}


class BuildVocabulary(beam.PTransform):  # type: ignore[misc]
    """Writes the `most` commonest terms that are in `least` documents, for `read_vocabulary`."""

    def __init__(self, totals: pa.Table, least: int, most: int, folder: str) -> None:
        super().__init__()
        # tf.Transform takes about 100 microseconds a term, so it gets only those with a chance.
        documents = totals["documents"].to_numpy()
        bar = np.sort(documents)[-most] if len(documents) > most else 0
        self.totals = totals.select(list(_FEATURES)).filter(documents >= max(least, bar))
        self.least, self.most, self.folder = least, most, folder

    def expand(self, pipeline: beam.pvalue.PBegin) -> Any:
        least, most = self.least, self.most

        def analyse(inputs: dict[str, tf.SparseTensor]) -> dict[str, tf.SparseTensor]:
            tft.vocabulary(
                inputs["term"].values,
                weights=inputs["documents"].values,
                top_k=most,
                frequency_threshold=least,
                vocab_filename=_NAME,
            )
            return inputs

        rows = [self.totals[part].to_pydict() for part in blocks(len(self.totals), 10_000)]
        dataset = pipeline | beam.Create(rows), tft.DatasetMetadata.from_feature_spec(_FEATURES)
        with tft_beam.Context(temp_dir=f"{self.folder}/scratch"):
            function = dataset | tft_beam.AnalyzeDataset(analyse)
            return function | tft_beam.WriteTransformFn(self.folder)


def read_vocabulary(folder: str, totals: pa.Table) -> pa.Table:
    """The chosen rows of `totals`, in the vocabulary's order."""
    terms = [term.decode() for term in tft.TFTransformOutput(folder).vocabulary_by_name(_NAME)]
    return totals.take(pc.index_in(pa.array(terms, pa.string()), totals["term"]))
