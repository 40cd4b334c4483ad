"""Small helpers for sparse rows."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.sparse import csr_array, vstack

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled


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


def present(rows: csr_array) -> csr_array:
    """A one in place of each stored value."""
    return with_values(rows, np.ones(rows.nnz, np.float32))


def padded(rows: csr_array, shape: tuple[int, int]) -> csr_array:
    rows = rows.copy()
    rows.resize(shape)
    return rows


def stack(parts: Sequence[csr_array], width: int) -> csr_array:
    return vstack([padded(part, (part.shape[0], width)) for part in parts], format="csr")


def row_sums(rows: csr_array, values: Array) -> Array:
    """Each row's sum, were `values` its stored values."""
    return cast(Array, with_values(rows, values) @ np.ones(rows.shape[1], np.float32))


def row_maxima(rows: csr_array) -> Array:
    """Each row's largest stored value, or zero if it has none."""
    maxima, filled = np.zeros(rows.shape[0], rows.dtype), np.diff(rows.indptr) > 0
    maxima[filled] = np.maximum.reduceat(rows.data, rows.indptr[:-1][filled])
    return maxima


def divide_rows(rows: csr_array, by: Array) -> csr_array:
    return with_values(rows, rows.data / np.repeat(by, np.diff(rows.indptr)))


def unit_rows(rows: csr_array) -> csr_array:
    return divide_rows(rows, np.sqrt(row_sums(rows, rows.data**2)))


def largest_per_row(rows: csr_array, count: int) -> csr_array:
    """Keep the `count` largest values of each row."""
    kept = with_values(rows, _largest_per_row(rows.data, rows.indptr, count)).copy()
    kept.eliminate_zeros()
    return kept


@compiled
def _largest_per_row(values: Array, starts: Array, count: int) -> Array:
    kept = np.zeros_like(values)
    for row in range(len(starts) - 1):
        for at in largest(values[starts[row] : starts[row + 1]], count):
            kept[starts[row] + at] = values[starts[row] + at]
    return kept


@compiled
def largest(values: Array, count: int) -> Array:
    """Where the `count` largest values are, ascending. Of equal ones, the earlier are taken."""
    if len(values) <= count or not count:
        return np.arange(min(len(values), count))
    heap = np.full(count, -np.inf, values.dtype)  # The largest so far, the least of them on top.
    for value in values:
        if value > heap[0]:
            _replace_least(heap, value)
    ties, found, size = 0, np.empty(count, np.int64), 0
    for value in heap:
        ties += value == heap[0]
    for at in range(len(values)):
        if values[at] > heap[0] or (values[at] == heap[0] and ties):
            ties -= values[at] == heap[0]
            found[size] = at
            size += 1
    return found[:size]


@compiled
def _replace_least(heap: Array, value: float) -> None:
    parent, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap):
            child += heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = value
