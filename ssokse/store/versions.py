"""Reading a model folder: checksummed versions, and one pointer to the current."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from ssokse.errors import DataError, SsokseError
from ssokse.model.model import Model
from ssokse.store import codec
from ssokse.store.files import LOCAL, Files
from ssokse.store.folders import DamagedIndex
from ssokse.store.pointer import CHECKSUMS, FINGERPRINT, Pointer, model_folder, parse_pointer

_VERSION_PATH = re.compile(f"(.+)/versions/({FINGERPRINT})")


@dataclass(frozen=True)
class Version:
    """One version of a model. Later training into the folder does not change it."""

    folder: str
    fingerprint: str  # The start of the digest of its checksums, so a function of its content.

    @property
    def location(self) -> str:
        return f"{self.folder}/versions/{self.fingerprint}"

    def path(self, part: str) -> str:
        return f"{self.location}/{part}"


def named_by(path: str) -> Version | None:
    """The version that a path of the form DIR/versions/FINGERPRINT names."""
    found = _VERSION_PATH.fullmatch(path)
    return Version(found[1], found[2]) if found else None


def current(path: str, files: Files = LOCAL) -> Version:
    """The version that a model's path stands for: the one it names, or the folder's current."""
    if version := named_by(path):
        if not files.exists(version.path(CHECKSUMS)):
            raise not_kept(version, read_pointer(version.folder, files))
        return version
    pointer = read_pointer(path, files)
    if pointer.version is None:
        raise DataError(f"{path} holds only candidates; `ssokse promote` makes one current")
    return Version(path, pointer.version)


def read_pointer(path: str, files: Files = LOCAL) -> Pointer:
    folder = model_folder(path, files)
    index = folder.read_index()
    if index is None:
        raise DataError(f"there is no model at {path}; `ssokse train` makes one")
    try:
        return parse_pointer(folder, index)
    except DamagedIndex as error:
        raise DataError(
            f"the model is damaged: {folder.index_path} cannot be read ({error.cause})"
        ) from None


def load(version: Version, files: Files = LOCAL, labelled: bool = True) -> Model:
    """Without `labelled`, the vectors that only an update needs are left unread."""
    return codec.decode(_reader(version, files), version.folder, labelled)


def load_checked(version: Version, files: Files = LOCAL) -> Model:
    """Without the labelled vectors, which may be large, but refused if even they are damaged."""
    read = _reader(version, files)
    read(codec.LABELLED)
    return codec.decode(read, version.folder, labelled=False)


def _reader(version: Version, files: Files) -> Callable[[str], bytes]:
    """Gives a part by its name, once it has matched its checksum."""

    def read(name: str, checksum: str) -> bytes:
        path = version.path(name)
        try:
            data = files.read(path)
        except FileNotFoundError:
            if version.fingerprint in read_pointer(version.folder, files).fingerprints:
                raise DataError(f"the model is damaged: {path} is missing") from None
            # Exit code 1, since a second attempt would take the current version.
            raise SsokseError(
                f"version {version.fingerprint} of {version.folder} has been pruned since this "
                "job began; run it again, or keep more versions"
            ) from None
        if not digest(data).startswith(checksum):
            raise DataError(f"the model is damaged: {path} does not match its checksum")
        return data

    checksums = json.loads(read(CHECKSUMS, version.fingerprint))
    return lambda name: read(name, checksums[name])


def not_kept(version: Version, pointer: Pointer) -> DataError:
    if version.fingerprint in pointer.fingerprints:
        return DataError(f"the model is damaged: {version.path(CHECKSUMS)} is missing")
    return DataError(
        f"{version.folder} has no version {version.fingerprint}, which may have been pruned; "
        f"it keeps {', '.join(pointer.fingerprints)}"
    )


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
