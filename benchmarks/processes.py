"""Time whole processes, and make the large inputs that they read."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from benchmarks.corpora import Record

SSOKSE = [Path(sys.executable).with_name("ssokse")]
# By import, so that what a peer pickles can be found again.
PEER = [sys.executable, "-c", "from benchmarks.peers import main; main()"]
# A small parent for the job, since a child's peak memory starts from its parent's.
_WATCHER = """
import ctypes, os, subprocess, sys, time
ctypes.CDLL(None).prctl(36, 1)  # Adopt orphans, so that every worker's memory is counted.
start = time.perf_counter()
job, peak = subprocess.Popen(sys.argv[1:], stdout=sys.stderr), 0
try:
    while True:
        pid, status, usage = os.wait3(0)
        peak = max(peak, usage.ru_maxrss)
        if pid == job.pid:
            seconds, code = time.perf_counter() - start, status
except ChildProcessError:
    print(seconds, peak / 1024)
sys.exit(code != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # Peak resident memory of the largest process.

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 1 else 2}f} s, {self.megabytes:,.0f} MB"


def timed(
    *command: Any,
    cores: int | None = None,
    fresh: Path | None = None,
    warm: Path | None = None,
    runs: int = 1,
) -> Cost:
    """The median of `runs` runs, each after deleting `fresh` and reading `warm` into the cache."""
    allowed, costs = sorted(os.sched_getaffinity(0))[:cores], []
    for _ in range(runs):
        if fresh:
            shutil.rmtree(fresh, ignore_errors=True)
        if warm:
            read = ["find", str(warm), "-type", "f", "-exec", "cat", "{}", "+"]
            subprocess.run(read, stdout=subprocess.DEVNULL, check=True)
        done = subprocess.run(
            [sys.executable, "-S", "-c", _WATCHER, *map(str, command)],
            capture_output=True,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        costs.append(Cost(*map(float, done.stdout.split())))
    return sorted(costs)[runs // 2]


def in_turn(*jobs: Callable[[], Cost], rounds: int = 3) -> list[Cost]:
    """Each job's median. They take turns, so that a slow spell of the machine falls on all."""
    costs = [[job() for job in jobs] for _ in range(rounds)]
    return [sorted(own)[rounds // 2] for own in zip(*costs, strict=True)]


def spliced(records: Sequence[Record], count: int) -> Iterator[Record]:
    """Real text with no two documents alike: the start of one and the end of another."""
    cuts = [(record["text"], _middle(record["text"])) for record in records]
    starts, ends = (
        list(dict.fromkeys(parts)) for parts in zip(*((t[:n], t[n:]) for t, n in cuts), strict=True)
    )
    pairs = np.random.default_rng(0).choice(len(starts) * len(ends), count, replace=False)
    for number, pair in enumerate(pairs.tolist()):
        yield {"id": f"d{number}", "text": starts[pair // len(ends)] + ends[pair % len(ends)]}


def _middle(text: str) -> int:
    return max(text.find(" ", len(text) // 2), len(text) // 2)


def written(path: Path, records: Iterable[Record]) -> Path:
    """The records as JSON Lines, unless an earlier run left that file."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".partial").open("wb") as file:
            file.writelines(orjson.dumps(record) + b"\n" for record in records)
            os.fsync(file.fileno())
        path.with_suffix(".partial").rename(path)
    return path
