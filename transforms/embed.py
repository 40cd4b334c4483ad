"""Run a teacher on batches of token ids."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.ml.inference.base import ModelHandler, RunInference

from ssokse.native.arrays import Array, blocks
from ssokse.native.threads import in_parallel
from ssokse.teacher.encoder import Encoder, Network
from transforms.io.storage import FILES

PART_BATCHES = 64  # About two seconds of one core, which dwarfs the cost of a file.


@dataclass(frozen=True)
class Staged:
    """The files through which the work reaches workers, which so need no model hub."""

    folder: str
    prefix: str
    parts: int

    @classmethod
    def write(cls, folder: str, prefix: str, network: Network, batches: list[Array]) -> Self:
        staged = cls(folder, prefix, math.ceil(len(batches) / PART_BATCHES))
        FILES.write_tables(staged._path("network"), [pa.Table.from_pylist([network._asdict()])])
        for number, part in enumerate(blocks(len(batches), PART_BATCHES)):
            rows = [{"texts": len(batch), "ids": batch.ravel()} for batch in batches[part]]
            FILES.write_tables(staged._path(f"tokens-{number}"), [pa.Table.from_pylist(rows)])
        return staged

    def network(self) -> Network:
        return Network(**FILES.read_table(self._path("network")).to_pylist()[0])

    def batches(self, part: int) -> tuple[int, list[Array]]:
        rows = FILES.read_table(self._path(f"tokens-{part}")).to_pylist()
        return part, [np.reshape(row["ids"], (row["texts"], -1)) for row in rows]

    def save_vectors(self, part: int, vectors: Array) -> None:
        column = pa.FixedShapeTensorArray.from_numpy_ndarray(vectors)
        FILES.write_tables(self._path(f"vectors-{part}"), [pa.table({"vector": column})])

    def vectors(self) -> Array:
        """(texts, width), in the order of the batches."""
        tables = (FILES.read_table(self._path(f"vectors-{part}")) for part in range(self.parts))
        return np.vstack([table["vector"].combine_chunks().to_numpy_ndarray() for table in tables])

    def finished(self) -> int:
        return len(self._names("vectors"))

    def delete(self) -> None:
        FILES.delete(self.folder, self._names(""))

    def _path(self, name: str) -> str:
        return f"{self.folder}/{self.prefix}-{name}.arrow"

    def _names(self, start: str) -> list[str]:
        return [n for n in FILES.names(self.folder) if n.startswith(f"{self.prefix}-{start}")]


class Embed(beam.PTransform):  # type: ignore[misc]
    """With `threads` a worker uses every core, as a lone local one should."""

    def __init__(self, staged: Staged, threads: bool) -> None:
        super().__init__()
        self.staged, self.threads = staged, threads

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        return (
            pipeline
            | beam.Create(range(self.staged.parts))
            | "ReadTokens" >> beam.Map(self.staged.batches).with_output_types(Any)
            | RunInference(_Handler(self.staged, self.threads))
            | "WriteVectors" >> beam.MapTuple(self.staged.save_vectors)
        )


class _Handler(ModelHandler[Any, Any, Encoder]):  # type: ignore[misc]
    def __init__(self, staged: Staged, threads: bool) -> None:
        super().__init__(min_batch_size=1, max_batch_size=1)  # Elements are batches already.
        self.staged, self.threads = staged, threads

    def load_model(self) -> Encoder:
        return Encoder(self.staged.network())

    def run_inference(
        self, batch: Sequence[Any], model: Encoder, inference_args: dict[str, Any] | None = None
    ) -> Iterable[tuple[int, Array]]:
        for part, batches in batch:
            found = in_parallel(model, batches) if self.threads else map(model, batches)
            vectors = np.vstack(list(found))
            Metrics.counter("ssokse", "embedded").inc(len(vectors))
            yield part, vectors
