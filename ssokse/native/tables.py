"""Sparse rows times a table with one row a term, which SciPy does too slowly."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array, blocks
from ssokse.native.compiler import aligned_zeros, compiled
from ssokse.native.intrinsics import prefetch, sum_strips
from ssokse.native.sparse import parts

_LINE = 32  # 16-bit cells in a cache line.
_WIDE = 192  # The default rank. That many sums fit in the registers of AVX-512.


def product(rows: csr_array, table: csr_array | Array) -> Array:
    """`rows @ table` as a dense float32 array."""
    height, width = table.shape
    if isinstance(table, np.ndarray):
        cells = np.pad(table, [(0, 0), (0, -width % _LINE)]) if width % _LINE else table
        cells, scales = np.ascontiguousarray(cells, np.float32), np.ones(height, np.float32)
        return np.ascontiguousarray(_sum_rows(*parts(rows), cells, scales)[:, :width])
    out = np.zeros((rows.shape[0], width), np.float32)
    _add_sparse_rows(*parts(rows), *parts(table), out)
    return out


def dense_product(rows: Array, columns: Array) -> Array:
    """`rows @ columns.T`. With few columns, a row's result does not depend on its neighbours."""
    if len(columns) > 64:
        return np.asarray(rows @ columns.T)
    return _dots(np.ascontiguousarray(rows), columns)


@dataclass(frozen=True)
class PackedTable:
    """A dense table as 16-bit cells, with a scale for each row.

    The product waits on memory, so this takes half the time. A cell is off by at most 1 part
    in 65,000 of its row's largest.
    """

    cells: Array  # (height, at least the width)
    scales: Array
    width: int

    @classmethod
    def of(cls, table: csr_array | Array) -> "PackedTable":
        return cls.from_blocks(table.shape, lambda part: _dense(table[part]))

    @classmethod
    def from_blocks(
        cls, shape: tuple[int, ...], rows_at: Callable[[slice], Array]
    ) -> "PackedTable":
        """The whole table never stands in floats. Each row starts on a cache line."""
        height, width = shape
        padded = math.ceil(width / _LINE) * _LINE
        cells = aligned_zeros(height * padded, np.int16).reshape(height, padded)
        scales = np.empty(height, np.float32)
        for part in blocks(height, 1024):
            _pack(rows_at(part).astype(np.float32, copy=False), cells[part], scales[part])
        return cls(cells, scales, width)

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(self.cells[rows, : self.width] * self.scales[rows, None])

    def at(self, rows: Array, columns: Array) -> Array:
        return np.asarray(self.cells[rows, columns] * self.scales[rows])

    def with_rows(self, rows: Array) -> "PackedTable":
        more = PackedTable.of(rows)
        cells, scales = np.vstack([self.cells, more.cells]), np.append(self.scales, more.scales)
        return PackedTable(cells, scales, self.width)

    def __call__(self, rows: csr_array) -> Array:
        """`rows @ table`."""
        return _sum_rows(*parts(rows), self.cells, self.scales)[:, : self.width]


def _dense(rows: csr_array | Array) -> Array:
    return rows if isinstance(rows, np.ndarray) else np.asarray(rows.toarray())


@compiled
def _pack(rows: Array, cells: Array, scales: Array) -> None:
    for row in range(len(rows)):
        largest = np.float32(0)
        for value in rows[row]:
            largest = max(largest, abs(value))
        scales[row] = largest / np.float32(32767)
        scale = max(scales[row], np.float32(1e-30))
        for column in range(rows.shape[1]):
            cells[row, column] = np.rint(rows[row, column] / scale)


@compiled
def _sum_rows(values: Array, columns: Array, starts: Array, cells: Array, scales: Array) -> Array:
    """The width of `cells` is a multiple of a line."""
    count, width, flat = len(starts) - 1, cells.shape[1], cells.ravel()
    places, weights, bounds = _terms_in_table(values, columns, starts, scales, width)
    out = np.empty((count, width), np.float32)
    for row in range(count):
        start, end = bounds[row], bounds[row + 1]
        for place in places[end : bounds[min(row + 2, count)]]:
            prefetch(flat, place)  # The next row's cells arrive while this row's are summed.
        own, own_weights, done = places[start:end], weights[start:end], 0
        while width - done >= _WIDE:
            sum_strips(out, row * width + done, flat[done:], own, own_weights, len(own), _WIDE)
            done += _WIDE
        while done < width:
            sum_strips(out, row * width + done, flat[done:], own, own_weights, len(own), _LINE)
            done += _LINE
    return out


@compiled
def _terms_in_table(
    values: Array, columns: Array, starts: Array, scales: Array, width: int
) -> tuple[Array, Array, Array]:
    """Where each term's cells start, its weight on them, and where each row's terms start."""
    places, weights = np.empty(len(values), np.int64), np.empty(len(values), np.float32)
    bounds, terms = np.zeros(len(starts), np.int64), np.uint64(0)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            column, scale = columns[at], scales[columns[at]]
            places[terms], weights[terms] = column * width, values[at] * scale
            terms += np.uint64(scale != 0)  # Many terms have no part in some table.
        bounds[row + 1] = terms
    return places, weights, bounds


@compiled
def _dots(rows: Array, columns: Array) -> Array:
    out = np.empty((len(rows), len(columns)), np.float32)
    for row in range(len(rows)):
        for column in range(len(columns)):
            total = np.float32(0)
            for axis in range(rows.shape[1]):
                total += rows[row, axis] * columns[column, axis]
            out[row, column] = total
    return out


@compiled
def _add_sparse_rows(
    values: Array,
    columns: Array,
    starts: Array,
    table_values: Array,
    table_columns: Array,
    table_starts: Array,
    out: Array,
) -> None:
    for row in range(len(out)):
        for at in range(starts[row], starts[row + 1]):
            value, column = values[at], columns[at]
            for place in range(table_starts[column], table_starts[column + 1]):
                out[row, table_columns[place]] += value * table_values[place]
