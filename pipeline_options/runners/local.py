"""Beam on this machine, with no network: in this process, or in workers forked from it.

Plain `DirectRunner` downloads Prism. `FnApiRunner`'s own workers each import Beam again, take
the current folder onto their import path, hang the job if they die, and are served on every
network interface. So we give that runner an environment of our own.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import grpc
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.runners.worker.sdk_worker import SdkHarness
from apache_beam.transforms import environments
from threadpoolctl import threadpool_limits

WORKER_BYTES = 16 << 20  # Input that makes one more worker worth its start.
_URN = "ssokse:env:forked:v1"
_LOOPBACK = "127.0.0.1"


def worker_count(input_bytes: int) -> int:
    if input_bytes < 2 * WORKER_BYTES:
        return 1
    from joblib import cpu_count  # It heeds the CPU affinity and the cgroup's limit.

    return int(min(cpu_count(), input_bytes // WORKER_BYTES))


@contextmanager
def forked_workers(count: int) -> Iterator[environments.Environment]:
    """Enter before any lock is taken, and before gRPC or TensorFlow has started a thread."""
    os.environ["no_grpc_proxy"] = _LOOPBACK  # noqa: SIM112
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _become_worker)
    pool.submit(int).result()  # The first task forks them all.

    class Handler(worker_handlers.GrpcWorkerHandler):  # type: ignore[misc]
        def host_from_worker(self) -> str:
            return _LOOPBACK

        def start_worker(self) -> None:
            self.work = pool.submit(_serve, self.control_address, self.worker_id)
            self.work.add_done_callback(_stop_if_lost)

        def stop_worker(self) -> None:
            self.work.result()

    worker_handlers.WorkerHandler.register_environment(_URN, None)(lambda _, *rest: Handler(*rest))
    worker_handlers.grpc = SimpleNamespace(**vars(grpc) | {"server": _loopback_server})
    try:
        yield _Forked(capabilities=environments.python_sdk_capabilities())
    finally:
        worker_handlers.grpc = grpc
        pool.shutdown(wait=False)


def runner(environment: environments.Environment | None = None) -> FnApiRunner:
    return FnApiRunner(default_environment=environment)


@environments.Environment.register_urn(_URN, None)
class _Forked(environments.EmbeddedPythonEnvironment):  # type: ignore[misc]
    def to_runner_api_parameter(self, _: Any) -> tuple[str, None]:
        return _URN, None


def _loopback_server(*args: Any, **kwargs: Any) -> grpc.Server:
    server = grpc.server(*args, **kwargs)
    bind = server.add_insecure_port
    server.add_insecure_port = lambda _: bind(f"{_LOOPBACK}:0")
    return server


def _become_worker() -> None:
    def follow_driver() -> None:
        driver = multiprocessing.parent_process()
        assert driver
        driver.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_driver, daemon=True).start()
    threadpool_limits(1)


def _serve(address: str, worker_id: str) -> None:
    SdkHarness(address, worker_id=worker_id).run()


def _stop_if_lost(work: Future[None]) -> None:
    # The runner would wait for ever, and every job is safe to stop at any moment.
    if error := work.exception():
        print(
            f"ssokse: a worker stopped, perhaps out of memory: {error}", file=sys.stderr, flush=True
        )
        os._exit(1)
