"""The signals that ask a command to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def postponing_stops() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM until the block ends. A second one acts at once."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python runs signal handlers in the main thread alone.
        return
    held: list[int] = []

    def hold(number: int, _frame: FrameType | None) -> None:
        held.append(number)
        if len(held) > 1:
            release()

    def release() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            first = held[0]
            held.clear()
            signal.raise_signal(first)

    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number in STOP_SIGNALS:
        signal.signal(number, hold)
    try:
        yield
    finally:
        release()
