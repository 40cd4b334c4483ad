"""Beam on this machine, with no network: in this process, or in workers forked from it.

Plain `DirectRunner` downloads Prism. `FnApiRunner`'s own workers each import Beam again, take
the current folder onto their import path, hang the job if they die, and are served on every
network interface. So we give that runner workers of our own.
"""

import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import NoReturn

from apache_beam.transforms.environments import Environment
from threadpoolctl import threadpool_limits

from pipeline_options.runners import beam_private
from pipeline_options.runners.signals import STOP_SIGNALS, postponing_stops
from ssokse.errors import SsokseError

WORKER_BYTES = 16 << 20  # Input that makes one more worker worth its start.
_MAX_THREADS = 3  # That score one piece. More would wait for the one that reads it.
# Beam would wait for a dead worker for ever, and only a signal interrupts that wait.
_WORKER_LOST = signal.SIGUSR1


def worker_count(input_bytes: int) -> int:
    if input_bytes < 2 * WORKER_BYTES:
        return 1
    from joblib import cpu_count  # It heeds the CPU affinity and the cgroup's limit.

    return int(min(cpu_count(), input_bytes // WORKER_BYTES))


def thread_count(piece_bytes: Sequence[int], effort: int = 1) -> int:
    """For each piece, so as to use the cores that workers leave idle.

    Files that cannot be split may be too few to give each core one, and a small input gets one
    worker even if each byte takes `effort` times the usual work.
    """
    busy = min(len(piece_bytes), worker_count(sum(piece_bytes))) or 1
    return min(worker_count(sum(piece_bytes) * effort) // busy, _MAX_THREADS)


@contextmanager
def forked_workers(count: int) -> Iterator[Environment]:
    """Enter before any lock is taken, and before gRPC or TensorFlow has started a thread."""
    os.environ["no_grpc_proxy"] = beam_private.LOOPBACK  # noqa: SIM112
    workers = _Workers(count)
    usual_handler = signal.signal(_WORKER_LOST, _raise_lost)
    try:
        workers.fork()
        with beam_private.servers_on_loopback():
            yield beam_private.own_workers(workers.start, workers.stop)
    finally:
        workers.kill()
        signal.signal(_WORKER_LOST, usual_handler)


class _Workers:
    def __init__(self, count: int) -> None:
        self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _become_worker)
        self._processes: set[multiprocessing.process.BaseProcess] = set()
        self._ending = False

    def fork(self) -> None:
        others = set(multiprocessing.active_children())
        with postponing_stops():  # Python drops an exception that is raised in a fork's hooks.
            self._pool.submit(int).result()  # The first task forks them all.
            self._processes = set(multiprocessing.active_children()) - others

    def start(self, address: str, worker_id: str) -> Future[None]:
        try:
            work = self._pool.submit(beam_private.serve, address, worker_id)
        except BrokenExecutor:  # It was lost between two pipelines.
            _raise_lost()
        work.add_done_callback(self._report_if_lost)
        return work

    def stop(self, work: Future[None]) -> None:
        if sys.exception():  # The pipeline is failing, so the rest of its work is of no use.
            self.kill()
        else:
            work.result()

    def kill(self) -> None:
        """Every job is safe to stop at any moment."""
        self._ending = True
        for process in self._processes:
            process.kill()
        self._pool.shutdown(wait=False)

    def _report_if_lost(self, work: Future[None]) -> None:
        if work.exception() and not self._ending:
            self._ending = True
            signal.pthread_kill(threading.main_thread().ident or 0, _WORKER_LOST)


def _raise_lost(*_signal: object) -> NoReturn:
    raise SsokseError("a worker stopped, perhaps because the machine ran out of memory")


def _become_worker() -> None:
    def follow_driver() -> None:
        driver = multiprocessing.parent_process()
        assert driver
        driver.join()
        os._exit(1)

    for number in STOP_SIGNALS:  # They reach the whole group, and the driver decides what follows.
        signal.signal(number, signal.SIG_IGN)
    sys.stderr = io.StringIO()  # Beam prints each traceback here, and also sends it to the driver.
    threading.Thread(target=follow_driver, daemon=True).start()
    threadpool_limits(1)
