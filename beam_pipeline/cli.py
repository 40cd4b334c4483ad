"""The `ssokse` command. Heavy libraries are imported only once a command needs them."""

import json
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from beam_pipeline import process
from beam_pipeline.console import set_up_logs
from pipeline_options.flags import parse
from ssokse.errors import GateError, SsokseError

__all__ = ["main", "parse", "script"]
_SIGNALLED = 128  # A shell reports a process that a signal ended as this plus the signal's number.


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    return _run(sys.argv[1:] if argv is None else argv, own_process=False)


def _run(argv: Sequence[str], own_process: bool) -> int:
    started = time.monotonic()
    try:
        command = parse(argv)
        set_up_logs(command.quiet, command.verbose)
    except SsokseError as error:
        return _report(error)
    try:
        if own_process and not command.beam:
            process.import_beam_for_local_use()
        with process.own_temporary_folder():
            job = import_module(f"beam_pipeline.jobs.{type(command).__name__.lower()}")
            result = job.run(command) | {"seconds": round(time.monotonic() - started, 1)}
        code = _show(json.dumps(result, indent=1) if command.json else job.describe(result))
        if failed := result.get("failed_gates"):
            raise GateError("; ".join(failed))
    except (SsokseError, OSError, MemoryError) as error:
        if command.verbose:
            logging.exception("The command failed")
        return _report(error)
    return code


def script() -> NoReturn:
    """`main` as a whole process."""
    process.set_up()
    try:
        code = _run(sys.argv[1:], own_process=True)
    except SystemExit:  # After --help or --version.
        code = _show("", end="")
    except BaseException:
        if not process.stopped_by:  # A library may have turned the stop into another exception.
            raise
        _complain(f"stopped by {process.stopped_by.name}")
        code = _SIGNALLED + process.stopped_by
    os._exit(code)  # Every file is closed, and tearing down TensorFlow takes seconds.


def _show(text: str, end: str = "\n") -> int:
    """Print a result. A reader that has seen enough, as `head` does, is no cause for a message."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        return _SIGNALLED + signal.SIGPIPE
    return 0


def _report(error: Exception) -> int:
    if process.stopped_by:
        raise error  # It only follows from the stop, which `script` reports.
    if isinstance(error, MemoryError):
        _complain("the machine ran out of memory")
    else:
        _complain(" ".join(str(error).splitlines()))
    return getattr(error, "exit_code", 1)


def _complain(message: str) -> None:
    with suppress(OSError):  # The exit code must still be right if standard error is closed.
        print(f"ssokse: {message}", file=sys.stderr, flush=True)
