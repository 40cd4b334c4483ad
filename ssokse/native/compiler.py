"""How loops are compiled, and memory that suits them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike

from ssokse.native.arrays import Array

CACHE_LINE = 64  # Bytes.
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
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(kind)
