"""The `ssokse` command. Heavy libraries are imported only once a command needs them."""

import ctypes
import gc
import json
import logging
import os
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from beam_pipeline.console import set_up_logs
from pipeline_options.flags import parse
from ssokse.errors import GateError, SsokseError

__all__ = ["main", "parse", "script"]
_M_ARENA_MAX = -8


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    started, verbose = time.monotonic(), False
    try:
        command = parse(sys.argv[1:] if argv is None else argv)
        verbose = command.verbose
        set_up_logs(command.quiet, command.verbose)
        job = import_module(f"beam_pipeline.jobs.{type(command).__name__.lower()}")
        result = job.run(command) | {"seconds": round(time.monotonic() - started, 1)}
        print(json.dumps(result, indent=1) if command.json else job.describe(result))
        if failed := result.get("failed_gates"):
            raise GateError("; ".join(failed))
    except (SsokseError, OSError) as error:
        if verbose:
            logging.exception("The command failed")
        print("ssokse:", " ".join(str(error).splitlines()), file=sys.stderr)
        return getattr(error, "exit_code", 1)
    return 0


def script() -> None:
    """`main` as a whole process."""
    _tune_process()
    try:
        code = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    if "apache_beam.runners.portability.flink_runner" in sys.modules:
        sys.exit(code)  # Beam stops its Java job server at exit.
    os._exit(code)  # Every file is closed, and tearing down TensorFlow takes seconds.


def _tune_process() -> None:
    gc.set_threshold(200_000, 50, 100)  # By default, collecting is a quarter of the start-up.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # Idle threads would spin for 0.1 s.
    if sys.platform == "linux":
        # Beam works off the main thread, whose own heap glibc would give back to the kernel
        # after each batch, and then fault in again.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
