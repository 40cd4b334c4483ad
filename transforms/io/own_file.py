"""A single file that we own: a review sheet, a report or a file of settings.

People edit such files, so a rerun replaces one only if it is still what we wrote. A hidden file
beside it holds the checksum, since a CSV file has no room for one.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from ssokse.errors import UsageError
from transforms.io.storage import FILES, is_local

_RECOGNISED_BYTES = 64 << 20  # A larger file without a checksum is refused unread.


@dataclass(frozen=True)
class OwnFile:
    path: str
    flag: str  # The one that names the file.
    # Release 0.1.0 left no checksums. This tells whether some content is its own, untouched.
    recognises: Callable[[bytes], bool] | None = None

    def check(self) -> list[str]:
        """Refuse to replace anybody's work. Returns the checksum of our own file, if it exists."""
        if is_local(self.path) and os.path.exists(self.path) and not os.path.isfile(self.path):
            raise UsageError(f"{self.flag} {self.path} is not a file; give a file's name")
        if not FILES.exists(self.path) or not (size := FILES.stat(self.path).size):
            return []
        if recorded := FILES.snapshot(self._checksums):
            found = _checksum(FILES.read(self.path))
            if found.encode() in recorded.data.split():
                return [found]
        elif self.recognises and size <= _RECOGNISED_BYTES:
            data = FILES.read(self.path)
            if self.recognises(data):
                return [_checksum(data)]
        raise UsageError(
            f"{self.path} exists, and is not ssokse's or has been changed; "
            f"move it away or use another {self.flag}"
        )

    def write(self, data: bytes) -> None:
        # Checked again, as the job may have taken hours. The old checksum stays beside the new,
        # so that the file is still known if this process dies between the two writes.
        checksums = [*self.check(), _checksum(data)]
        FILES.write(self._checksums, "".join(f"{each}\n" for each in checksums).encode())
        FILES.write(self.path, data)

    @property
    def _checksums(self) -> str:
        folder, _, name = self.path.rpartition("/")
        return f"{folder}/.{name}.ssokse"


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
