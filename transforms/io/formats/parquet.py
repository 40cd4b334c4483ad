"""Parquet. A row group belongs to the byte range in which it starts."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transforms.io.columns import from_table, wanted_columns
from transforms.io.fields import outer_names
from transforms.io.parser import Parser
from transforms.io.records import BATCH_BYTES, Batch

MAX_ROWS = 8192  # In a batch. Dictionary encoding makes a group's size say little about its rows.


def read(stream: BinaryIO, parser: Parser, start: int, end: int | None) -> Iterator[Batch]:
    file = pq.ParquetFile(stream, buffer_size=BATCH_BYTES, pre_buffer=False)
    header = file.schema_arrow.names
    names = None
    if not parser.layout.keep_all_fields:
        places, outer = parser.find_columns(header).values(), outer_names(parser.fields)
        names = [name for place, name in enumerate(header) if place in places or name in outer]
    # The header is checked here, where a message can list every column.
    index_columns = _range_indexes(file)
    wanted_columns(_with_indexes(file.schema_arrow.empty_table(), index_columns, 0), parser)
    row = 1
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if group.num_rows and start <= group.column(0).data_page_offset < (end or np.inf):
            size = np.clip(BATCH_BYTES * group.num_rows // group.total_byte_size, 1, MAX_ROWS)
            first = row
            for batch in file.iter_batches(size, [index], names, use_threads=False):
                yield from from_table(_with_indexes(batch, index_columns, first - 1), parser, first)
                first += len(batch)
        row += group.num_rows


def _range_indexes(file: pq.ParquetFile) -> dict[str, range]:
    """pandas saves an index of evenly spaced numbers, such as ids, only as metadata."""
    schema = file.schema_arrow
    ranges = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and isinstance(index["name"], str)
    }
    # Arrow keeps the metadata of a table that it has filtered, and the range is then out of date.
    return {
        name: values
        for name, values in ranges.items()
        if name not in schema.names and len(values) == file.metadata.num_rows
    }


def _with_indexes(
    table: pa.RecordBatch | pa.Table, indexes: dict[str, range], rows_before: int
) -> pa.RecordBatch | pa.Table:
    for name, values in indexes.items():
        part = values[rows_before : rows_before + len(table)]
        table = table.append_column(name, pa.array(np.arange(part.start, part.stop, part.step)))
    return table
