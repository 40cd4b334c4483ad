"""A folder that we own: a model's, an output's or a prepared corpus's.

Each has an index, a JSON file that is written last and names the files that count. The rule for
all of them is that a run overwrites or deletes only files whose names it could have made, in a
folder whose index is ours.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from ssokse.errors import DataError, UsageError
from ssokse.store.files import PARTIAL, File, Files, Snapshot

_Index = TypeVar("_Index")
# What file managers, editors and network disks leave about. It is neither deleted nor in the way.
_LITTER = re.compile(r"(^|/)(\.|~\$|Thumbs\.db$|desktop\.ini$)|_\$folder\$$")


@dataclass(frozen=True)
class FolderKind:
    description: str  # As in "it is not a model folder".
    index: str  # The name of its index.
    names: str  # A regular expression for the other names that we give its files.
    format: int  # The newest that this release reads.


@dataclass(frozen=True)
class _AnyIndex:
    """All that every format has in common."""

    format: int


class OwnedFolder:
    def __init__(self, path: str, kind: FolderKind, files: Files) -> None:
        self.path, self.kind, self.files = path, kind, files
        self.index_path = f"{path}/{kind.index}"
        self._ours = re.compile(f"({re.escape(kind.index)}|{kind.names}){PARTIAL}")

    def contents(self, part: str = "") -> dict[str, File]:
        """Our own files, by their names within the folder; with `part`, those of one subfolder."""
        return {name: file for name, file in self._all(part).items() if self._ours.fullmatch(name)}

    def sole_contents(self, ignoring: re.Pattern[str] = _LITTER) -> dict[str, File]:
        """As `contents`, but refuse a folder that holds anyone else's files."""
        if self.files.exists(self.path):
            raise UsageError(f"{self.path} is a file; give a folder")
        found = {}
        for name, file in self._all().items():
            if self._ours.fullmatch(name):
                found[name] = file
            elif not (_LITTER.search(name) or ignoring.search(name)):
                raise self.foreign(name)
        return found

    def foreign(self, name: str) -> UsageError:
        return UsageError(
            f"{self.path} holds {name}, which ssokse did not write, so it is not "
            f"{self.kind.description}; move that away or use another folder"
        )

    def read_index(self) -> Snapshot | None:
        return self.files.snapshot(self.index_path)

    def format_of(self, index: Snapshot) -> int:
        found = self._decoded(index, _AnyIndex).format
        if found > self.kind.format:
            raise DataError(
                f"{self.path} is in format {found}, newer than {self.kind.format}; upgrade ssokse"
            )
        return found

    def parse(self, index: Snapshot, shape: type[_Index]) -> _Index:
        """The index as a dataclass, with the type of every field checked."""
        self.format_of(index)
        return self._decoded(index, shape)

    def write_index(self, index: object, seen: Snapshot | None) -> bool:
        """False, with nothing written, if another run has changed the index since it was `seen`."""
        data = msgspec.json.format(msgspec.json.encode(index), indent=1)
        return self.files.write_if_unchanged(self.index_path, data, seen)

    def sweep(self, names: Iterable[str]) -> None:
        """Delete these of our `contents`, but never the index."""
        self.files.delete(self.path, [name for name in names if name != self.kind.index])

    def _all(self, part: str = "") -> dict[str, File]:
        files = self.files.under(f"{self.path}/{part}" if part else self.path)
        return {file.path.removeprefix(f"{self.path}/"): file for file in files}

    def _decoded(self, index: Snapshot, shape: type[_Index]) -> _Index:
        try:
            return msgspec.json.decode(index.data, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DamagedIndex(self.index_path, str(error)) from None


class DamagedIndex(UsageError):
    """A run that would write the folder cannot tell what in it is ours."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(
            f"{path} is damaged or is not ssokse's ({cause}); move it away or use another folder"
        )
        self.cause = cause
