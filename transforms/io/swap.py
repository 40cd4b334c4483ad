"""Change which files a local folder holds, in one step where the system allows it."""

import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Mapping

from ssokse.store.files import LOCAL, flush

_CURRENT_FOLDER = -100  # Linux's AT_FDCWD.
_RENAME_EXCHANGE = 2


def replace_files(
    folder: str, leaving: Collection[str], arriving: Mapping[str, str], spare: str
) -> None:
    """Take the names in `leaving` out, and put in a copy of each path in `arriving` by its name.

    A process that dies leaves the old files or the new. Where folders cannot be exchanged, it
    may leave some of either, but never some of both. `spare` is an unused path on the same disk.
    """
    os.makedirs(folder, exist_ok=True)
    os.makedirs(spare)
    for name, source in arriving.items():
        _link_or_copy(source, f"{spare}/{name}")
    staying = set(os.listdir(folder)) - {*leaving, *arriving}
    if not _exchanged(folder, spare, staying):
        LOCAL.delete(folder, list(leaving))
        for name in arriving:
            os.replace(f"{spare}/{name}", f"{folder}/{name}")
        flush(folder)
    shutil.rmtree(spare)
    if not os.listdir(folder) and not os.path.islink(folder):
        os.rmdir(folder)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some network disks have no hard links.
        shutil.copyfile(source, target)
        flush(target)


def _exchanged(folder: str, spare: str, staying: Collection[str]) -> bool:
    """Link the files that stay into `spare`, and swap the two folders with renameat2(2)."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if exchange is None or os.path.islink(folder):
        return False
    try:
        for name in staying:
            os.link(f"{folder}/{name}", f"{spare}/{name}")
        shutil.copymode(folder, spare)
    except OSError:
        return False
    flush(spare)
    one, other = os.fsencode(spare), os.fsencode(folder)
    if exchange(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _RENAME_EXCHANGE) != 0:
        return False  # NFS, for one, cannot.
    flush(os.path.dirname(folder))
    return True
