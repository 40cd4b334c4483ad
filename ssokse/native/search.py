"""Parts of a sparse product whose whole would be too large: its best cells, or chosen ones.

`postings` is an inverted index, with a row for each column of the queries. No value is negative.
"""

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.native.sparse import largest, parts, with_values


def affordable(queries: csr_array, postings: csr_array, visits: int) -> csr_array:
    """Each row's largest values, for as long as their lists have at most `visits` cells in all."""
    values = _affordable(*parts(queries), parts(postings)[2], visits)
    kept = with_values(queries, values).copy()
    kept.eliminate_zeros()
    return kept


def best_products(queries: csr_array, postings: csr_array, count: int) -> csr_array:
    """The `count` largest values of each row of `queries @ postings`."""
    found = _best_products(*parts(queries), *parts(postings), postings.shape[1], count)
    return csr_array(found, shape=(queries.shape[0], postings.shape[1]))


def products_at(queries: csr_array, postings: csr_array, columns: Array) -> tuple[Array, Array]:
    """Each row of `queries @ postings` at its own `columns`, and the largest part of each sum."""
    return _products_at(*parts(queries), *parts(postings), postings.shape[1], columns)


def sparse_dots(queries: csr_array, table: csr_array, chosen: Array) -> Array:
    """The dot product of each query with its own `chosen` rows of the table."""
    return _sparse_dots(*parts(queries), *parts(table), table.shape[1], chosen)


@compiled
def dense_dots(queries: Array, table: Array, chosen: Array) -> Array:
    """The same for dense rows."""
    dots = np.empty(chosen.shape, np.float32)
    for row in range(len(chosen)):
        for place in range(chosen.shape[1]):
            other, total = table[chosen[row, place]], np.float32(0)
            for axis in range(len(other)):
                total += queries[row, axis] * np.float32(other[axis])
            dots[row, place] = total
    return dots


@compiled
def _affordable(
    values: Array, terms: Array, starts: Array, posted_starts: Array, visits: int
) -> Array:
    kept, waiting = np.zeros_like(values), values.copy()
    for row in range(len(starts) - 1):
        start, end, left = np.int64(starts[row]), np.int64(starts[row + 1]), np.int64(visits)
        for _ in range(end - start):
            best = start + waiting[start:end].argmax()
            left -= np.int64(posted_starts[terms[best] + 1] - posted_starts[terms[best]])
            if left < 0:
                break
            kept[best], waiting[best] = values[best], -1
    return kept


@compiled
def _best_products(
    values: Array,
    terms: Array,
    starts: Array,
    posted_values: Array,
    posted_columns: Array,
    posted_starts: Array,
    width: int,
    count: int,
) -> tuple[Array, Array, Array]:
    rows = len(starts) - 1
    best_values, best_columns = np.empty(rows * count, np.float32), np.empty(rows * count, np.int32)
    best_starts = np.zeros(rows + 1, np.int32)
    sums, met, met_sums = (
        np.zeros(width, np.float32),
        np.empty(width + 1, np.uint32),
        np.empty(width, np.float32),
    )
    for row in range(rows):
        size = 0
        for at in range(starts[row], starts[row + 1]):
            value, term = values[at], terms[at]
            for place in range(posted_starts[term], posted_starts[term + 1]):
                column = posted_columns[place]
                before = sums[column]
                sums[column] = after = before + abs(value * posted_values[place])
                met[size] = column
                size += (before == 0) & (after > 0)  # A branch here would be mispredicted.
        for n in range(size):
            met_sums[n], sums[met[n]] = sums[met[n]], 0
        end = best_starts[row]
        for n in largest(met_sums[:size], count):
            best_values[end], best_columns[end] = met_sums[n], met[n]
            end += 1
        best_starts[row + 1] = end
    return best_values[: best_starts[rows]], best_columns[: best_starts[rows]], best_starts


@compiled
def _products_at(
    values: Array,
    terms: Array,
    starts: Array,
    posted_values: Array,
    posted_columns: Array,
    posted_starts: Array,
    width: int,
    columns: Array,
) -> tuple[Array, Array]:
    sums, peaks = np.zeros(columns.shape, np.float32), np.zeros(columns.shape, np.float32)
    place_of = np.full(width, -1, np.int16)
    for row in range(len(columns)):
        for place in range(columns.shape[1]):
            place_of[columns[row, place]] = place
        for at in range(starts[row], starts[row + 1]):
            value, term = values[at], terms[at]
            for posted in range(posted_starts[term], posted_starts[term + 1]):
                found = place_of[posted_columns[posted]]
                if found >= 0:
                    part = value * posted_values[posted]
                    sums[row, found] += part
                    peaks[row, found] = max(peaks[row, found], part)
        for column in columns[row]:
            place_of[column] = -1
    return sums, peaks


@compiled
def _sparse_dots(
    values: Array,
    terms: Array,
    starts: Array,
    table_values: Array,
    table_terms: Array,
    table_starts: Array,
    width: int,
    chosen: Array,
) -> Array:
    dots, query = np.empty(chosen.shape, np.float32), np.zeros(width, np.float32)
    for row in range(len(chosen)):
        for at in range(starts[row], starts[row + 1]):
            query[terms[at]] = values[at]
        for place in range(chosen.shape[1]):
            other, total = chosen[row, place], np.float32(0)
            for at in range(table_starts[other], table_starts[other + 1]):
                total += query[table_terms[at]] * table_values[at]
            dots[row, place] = total
        for at in range(starts[row], starts[row + 1]):
            query[terms[at]] = 0
    return dots
