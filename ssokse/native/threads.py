"""Share work that releases the interpreter's lock among this process's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

MAX_THREADS = 8  # Each holds a block of work, and memory is soon the slower part.
AHEAD = 4
_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """`map` on a few threads: lazy, and in order."""
    from joblib import Parallel, cpu_count, delayed  # Slow to import, and rarely needed.

    threads = Parallel(min(cpu_count(), MAX_THREADS), "threading", "generator")
    yield from threads(map(delayed(function), items))


def read_ahead(items: Iterator[_Out]) -> Iterator[_Out]:
    """The same items, none of which is None. A thread makes the next few while these are used."""
    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(next, items, None) for _ in range(AHEAD))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(thread.submit(next, items, None))
            yield item
