"""Failures that a user can mend. The command line shows each as one line, with its exit code."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SsokseError(Exception):
    """Base of every failure that needs no traceback."""

    exit_code = 1


class UsageError(SsokseError, ValueError):
    """A flag or a setting is wrong."""

    exit_code = 2


class DataError(SsokseError, ValueError):
    """An input or a model cannot be used as it is."""

    exit_code = 3


class GateError(SsokseError):
    """A model scored below a quality gate."""

    exit_code = 4


class BusyError(SsokseError):
    """Another run is writing the same output."""

    exit_code = 5


@contextmanager
def in_python_terms(parameters: Iterable[str]) -> Iterator[None]:
    """Messages name flags, such as --min-df. Within this block they name `parameters` instead."""
    try:
        yield
    except SsokseError as error:
        by_flag = {"--" + name.replace("_", "-"): name for name in parameters}
        error.args = (re.sub(r"--[-a-z0-9]+", lambda m: by_flag.get(m[0], m[0]), str(error)),)
        raise
