"""Small helpers for sparse rows."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.sparse import csr_array, vstack

from ssokse.native.arrays import Array


def parts(rows: csr_array) -> tuple[Array, Array, Array]:
    """Values, columns and row starts in fixed types, so that one compiled version serves."""
    return (
        rows.data.astype(np.float32, copy=False),
        rows.indices.astype(np.int32, copy=False).view(np.uint32),
        rows.indptr.astype(np.int32, copy=False).view(np.uint32),
    )


def narrowed(rows: csr_array) -> csr_array:
    """The same rows, of which `parts` need copy nothing."""
    values, columns, starts = parts(rows)
    return csr_array((values, columns.view(np.int32), starts.view(np.int32)), shape=rows.shape)


def with_values(rows: csr_array, values: Array) -> csr_array:
    return csr_array((values, rows.indices, rows.indptr), shape=rows.shape)


def padded(rows: csr_array, shape: tuple[int, int]) -> csr_array:
    rows = rows.copy()
    rows.resize(shape)
    return rows


def stack(parts: Sequence[csr_array], width: int) -> csr_array:
    return vstack([padded(part, (part.shape[0], width)) for part in parts], format="csr")


def row_sums(rows: csr_array, values: Array) -> Array:
    """Each row's sum, were `values` its stored values."""
    return cast(Array, with_values(rows, values) @ np.ones(rows.shape[1], np.float32))


def divide_rows(rows: csr_array, by: Array) -> csr_array:
    return with_values(rows, rows.data / np.repeat(by, np.diff(rows.indptr)))


def unit_rows(rows: csr_array) -> csr_array:
    return divide_rows(rows, np.sqrt(row_sums(rows, rows.data**2)))


def largest_per_row(rows: csr_array, count: int) -> csr_array:
    """Keep the `count` largest values of each row."""
    rows = rows.copy()
    for row in np.flatnonzero(np.diff(rows.indptr) > count):
        values = rows.data[rows.indptr[row] : rows.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[count:]] = 0
    rows.eliminate_zeros()
    return rows
