"""What a command shows: its logs, its progress and its tables."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from ssokse.errors import UsageError
from ssokse.progress import bar, log

_REFRESH_SECONDS = 0.2  # Often enough for a progress bar to look alive.


def set_up_logs(quiet: bool, verbose: bool) -> None:
    """Send our own messages to standard error, and those of libraries only if `verbose`."""
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    logging.basicConfig(level=logging.INFO)
    if not verbose:
        for handler in logging.getLogger().handlers:
            handler.setLevel(logging.CRITICAL)
        logging.getLogger("tensorflow").disabled = True
        warnings.simplefilter("ignore")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def import_quietly(name: str, verbose: bool) -> ModuleType:
    """Import a module that loads TensorFlow, which writes to stderr before its log level holds."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        if not verbose:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name == "tensorflow":  # As in the image of a worker.
            raise UsageError("training needs TensorFlow: install ssokse's `train` extra") from None
        raise
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def showing_progress(
    what: str, done_so_far: Callable[[], int], unit: str = " records", total: int | None = None
) -> Iterator[None]:
    """Follow the running total `done_so_far` with a progress bar while the block runs."""
    done, before = threading.Event(), done_so_far()

    def show() -> None:
        with bar(what, unit=unit, unit_scale=total is None, total=total) as shown:
            while not done.wait(_REFRESH_SECONDS):
                shown.update(done_so_far() - before - shown.n)

    watcher = threading.Thread(target=show, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def listing(values: dict[str, Any]) -> str:
    """Names and their values, in two columns. Lists and tables are left to the caller."""
    values = {name: value for name, value in values.items() if not isinstance(value, list | dict)}
    width = max(map(len, values), default=0)
    return "\n".join(
        f"{name.replace('_', ' '):{width}}  {_shown(value)}" for name, value in values.items()
    )


def _shown(value: Any) -> str:
    if type(value) is int:  # Not a bool.
        return f"{value:,}"
    if type(value) is float:
        return f"{value:.4g}"
    return str(value)
