"""Share work that releases the interpreter's lock among this process's cores."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

MAX_THREADS = 8  # Each holds a block of work, and memory is soon the slower part.
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """`map` on a few threads: lazy, and in order."""
    from joblib import Parallel, cpu_count, delayed  # Slow to import, and rarely needed.

    threads = Parallel(min(cpu_count(), MAX_THREADS), "threading", "generator")
    yield from threads(map(delayed(function), items))
