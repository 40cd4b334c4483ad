"""Helpers for Arrow tables."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa


def with_columns(rows: pa.Table | pa.RecordBatch, columns: Mapping[str, Any]) -> Any:
    """The same rows, with other values in these columns, which keep their types."""
    kept = {name: rows[name] for name in rows.schema.names}
    return type(rows).from_pydict(kept | dict(columns), rows.schema)
