"""The command's process: its signals, its imports, its temporary files and its memory."""

import ctypes
import gc
import io
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

from pipeline_options.runners.signals import STOP_SIGNALS

_M_ARENA_MAX = -8  # From glibc's malloc.h.
_RESEND_SECONDS = 0.1  # Long enough to have left the destructor that dropped the signal.
# Beam imports each of these if it can, and does without it otherwise. Only a cluster needs any.
_CONNECTORS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "google.cloud.dataflow",
)

stopped_by: signal.Signals | None = None


def set_up() -> None:
    """For a process that runs one command and ends."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As a shell leaves it in a background job.
            signal.signal(number, _stop)
    sys.unraisablehook = _resend_dropped_stop
    threading.excepthook = _log_thread_failure

    # Any other method starts a process to track locks, which complains of our abrupt exit.
    multiprocessing.set_start_method("fork")

    if isinstance(sys.stdout, io.TextIOWrapper):  # A label need not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")

    gc.set_threshold(200_000, 50, 100)  # By default, collecting is a quarter of the start-up.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # Idle threads would spin for 0.1 s.
    # TensorFlow loads a Keras that we never use. The older one saves a second of imports.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    if sys.platform == "linux":
        # Beam works off the main thread, whose own heap glibc would give back to the kernel
        # after each batch, and then fault in again.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def import_beam_for_local_use() -> None:
    """Without its connectors, which are half of its import. Our object stores use none of them."""
    hidden: dict[str, Any] = {name: None for name in _CONNECTORS if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def own_temporary_folder() -> Iterator[None]:
    """Gather all temporary files in one folder and delete it, as Beam and TensorFlow leave some."""
    usual = tempfile.tempdir
    with tempfile.TemporaryDirectory(prefix="ssokse-", ignore_cleanup_errors=True) as folder:
        tempfile.tempdir = folder
        try:
            yield
        finally:
            tempfile.tempdir = usual


def _stop(number: int, _frame: FrameType | None) -> NoReturn:
    """Unwind for SIGTERM as for Ctrl-C, so that scratch files go and a cluster's job ends."""
    global stopped_by
    stopped_by = signal.Signals(number)
    raise KeyboardInterrupt


def _resend_dropped_stop(dropped: Any) -> None:
    """Python drops an exception that is raised in a destructor or in a callback from C."""
    if stopped_by and isinstance(dropped.exc_value, KeyboardInterrupt):
        threading.Timer(_RESEND_SECONDS, os.kill, (os.getpid(), stopped_by)).start()
    else:
        logging.error("A destructor or a callback failed", exc_info=dropped.exc_value)


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    """When a pipeline fails, Beam's gRPC threads do too. The main thread reports the cause."""
    logging.error("A thread failed", exc_info=failure.exc_value)
