"""Find the cause of a failed pipeline, which reaches the driver as the text of a traceback."""

import errno
import os
import re

from ssokse import errors
from ssokse.errors import SsokseError

_BEAMS_SUFFIX = " [while running"  # Beam appends the step's name to each message.
_OURS = re.compile(r"ssokse\.errors\.(\w+): (.*)")
_SYSTEM = re.compile(r"\[Errno \d+\] .*")
# TensorFlow and Arrow report these in their own exceptions, with no number.
_NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def known_cause(error: Exception) -> SsokseError | None:
    """What a user can mend, as our own exception again, or None if `error` is something else."""
    text = str(error)
    if isinstance(error, SsokseError):
        return type(error)(_without_step(text))
    # In a chain of exceptions, the last is the one that was raised in the end.
    if found := _OURS.findall(text):
        kind, message = found[-1]
        return getattr(errors, kind, SsokseError)(_without_step(message))
    if found := _SYSTEM.findall(text):
        return SsokseError(_without_step(found[-1]))
    if isinstance(error, MemoryError) or "MemoryError" in text:
        return SsokseError("the machine ran out of memory")
    for line in reversed(text.splitlines()):
        if any(phrase in line for phrase in _NO_ROOM):
            return SsokseError(_without_step(line))
    return None


def last_words(error: Exception) -> str:
    """The last line that is not a frame of a Python or Java traceback."""
    lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
    return lines[-1] if lines else type(error).__name__


def _without_step(message: str) -> str:
    return message.partition(_BEAMS_SUFFIX)[0]
