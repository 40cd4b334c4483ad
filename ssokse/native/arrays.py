"""Array types, and small helpers for sparse rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array, vstack

Array = NDArray[Any]
TINY = 1e-8  # Added to a squared length, so that rounding noise is never scaled up to one.
_In = TypeVar("_In")
_Out = TypeVar("_Out")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile with Numba once per installation. Sums may be reordered; NaN keeps its meaning."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles.
        dispatcher.enable_caching()
    return cast(_Function, dispatcher)


def aligned_zeros(count: int, kind: DTypeLike) -> Array:
    """An array that starts on a cache line."""
    size = count * np.dtype(kind).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(kind)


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


def steady_product(left: Array, right: Array) -> Array:
    """A float32 product worked in float64, which hides how many threads BLAS has used."""
    return (left.astype(np.float64) @ right).astype(np.float32)


def unit(rows: Array) -> Array:
    """Dense rows scaled to length one. Rows of zeros stay zero."""
    return cast(Array, rows / lengths(rows))


def lengths(rows: Array) -> Array:
    return cast(Array, np.sqrt(np.einsum("ij,ij->i", rows, rows) + TINY)[:, None])


def largest_per_row(rows: csr_array, count: int) -> csr_array:
    """Keep the `count` largest values of each row."""
    rows = rows.copy()
    for row in np.flatnonzero(np.diff(rows.indptr) > count):
        values = rows.data[rows.indptr[row] : rows.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[count:]] = 0
    rows.eliminate_zeros()
    return rows


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """`map` on a few threads, in order, with few results held at once."""
    from joblib import cpu_count

    threads, waiting = min(cpu_count(), 8), deque[Future[_Out]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def blocks(total: int, size: int) -> Iterator[slice]:
    for start in range(0, total, max(size, 1)):
        yield slice(start, min(start + max(size, 1), total))
