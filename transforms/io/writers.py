"""Annotations as JSON Lines, CSV or Parquet."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from transforms.io import json_text
from transforms.io.cells import as_cell, csv_text, label_cell


class Writer(ABC):
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    @abstractmethod
    def write(self, table: pa.RecordBatch, kept: Mapping[str, pa.Array]) -> None:
        """`kept` columns hold JSON text."""

    def close(self) -> None:  # noqa: B027
        """Finish the format, but leave the file open."""


class JsonLines(Writer):
    def write(self, table: pa.RecordBatch, kept: Mapping[str, pa.Array]) -> None:
        members = {name: json_text.encode(table[name]) for name in table.schema.names}
        self.file.write(
            json_text.string_bytes(json_text.encode_objects(members | dict(kept), "\n"))
        )


class Parquet(Writer):
    writer: pq.ParquetWriter | None = None

    def write(self, table: pa.RecordBatch, kept: Mapping[str, pa.Array]) -> None:
        for name, column in kept.items():
            table = table.append_column(name, pa.array(_as_text(column), pa.string()))
        self.writer = self.writer or pq.ParquetWriter(self.file, table.schema)
        self.writer.write_batch(table)

    def close(self) -> None:
        if self.writer:
            self.writer.close()


class Csv(Writer):
    started = False

    def write(self, table: pa.RecordBatch, kept: Mapping[str, pa.Array]) -> None:
        given = table["labels"]
        each = {
            f.name: pa.ListArray.from_arrays(given.offsets, given.values.field(f.name))
            for f in given.type.value_type
        }
        columns = {
            "id": map(as_cell, table["id"].to_pylist()),
            "status": table["status"].to_pylist(),
            "labels": (as_cell(label_cell(labels)) for labels in each.pop("label").to_pylist()),
            "label_scores": json_text.encode(each.pop("score")).to_pylist(),
        }
        nested = each | {name: table[name] for name in table.schema.names[3:]}
        columns |= {name: json_text.encode(column).to_pylist() for name, column in nested.items()}
        columns |= {as_cell(name): map(as_cell, _as_text(column)) for name, column in kept.items()}
        header = [] if self.started else [list(columns)]
        self.file.write(csv_text([*header, *zip(*columns.values(), strict=True)]).encode())
        self.started = True


WRITERS: dict[str, type[Writer]] = {"jsonl": JsonLines, "parquet": Parquet, "csv": Csv}


def _as_text(column: pa.Array) -> list[str | None]:
    """JSON strings lose their quotes; other values stay as JSON wrote them."""
    values = column.to_pylist()
    return [json.loads(v) if v[0] == '"' else None if v == "null" else v for v in values]
