"""The array type, and small helpers for dense rows."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TINY = 1e-8  # Added to a squared length, so that rounding noise is never scaled up to one.


def steady_product(left: Array, right: Array) -> Array:
    """A float32 product worked in float64, which hides how many threads BLAS has used."""
    return (left.astype(np.float64) @ right).astype(np.float32)


def unit(rows: Array) -> Array:
    """Rows scaled to length one. Rows of zeros stay zero."""
    return cast(Array, rows / lengths(rows))


def lengths(rows: Array) -> Array:
    """(rows, 1)."""
    return cast(Array, np.sqrt(np.einsum("ij,ij->i", rows, rows) + TINY)[:, None])


def blocks(total: int, size: int) -> Iterator[slice]:
    """Cut `total` items into slices of `size`, or of one if that is less."""
    size = max(size, 1)
    for start in range(0, total, size):
        yield slice(start, min(start + size, total))
