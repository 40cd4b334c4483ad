"""The model folder: checksummed versions of JSON and arrays, and one pointer to the current."""

import hashlib
import json
import re
from dataclasses import dataclass

from ssokse.errors import DataError, UsageError
from ssokse.model.model import Model
from ssokse.store import codec
from ssokse.store.files import LOCK, PARTIAL, Files, LocalFiles

POINTER = "current.json"
SCRATCH = "_scratch"  # Where a job keeps its vectors while it trains.
KEPT_VERSIONS = 3  # A job that pinned an older version can still finish.
_OURS = re.compile(
    rf"({POINTER}|{LOCK}|versions/[0-9a-f]{{16}}/({'|'.join(codec.PARTS)}|checksums.json))"
    + PARTIAL
)
_LOCAL = LocalFiles()


@dataclass(frozen=True)
class Version:
    """One version of a model. Later training into the folder does not change it."""

    folder: str
    fingerprint: str

    def path(self, part: str) -> str:
        return f"{self.folder}/versions/{self.fingerprint}/{part}"


def current(folder: str, files: Files = _LOCAL) -> Version:
    return Version(folder, _history(folder, files)[0])


def check_writable(folder: str, files: Files = _LOCAL) -> None:
    """Refuse a folder that holds something other than a model."""
    if not files.exists(f"{folder}/{POINTER}"):
        for name in _names(folder, files):
            if not (_OURS.fullmatch(name) or re.match(f"{SCRATCH}/[0-9a-f]{{32}}/", name)):
                raise UsageError(f"{folder} holds {name}, so it is not a model folder; use another")


def save(model: Model, folder: str, files: Files = _LOCAL) -> Version:
    """Write a new version, then point to it. The caller holds the folder's lock."""
    parts = codec.encode(model)
    checksums = json.dumps({name: _digest(data) for name, data in parts.items()}, indent=1).encode()
    version = Version(folder, _digest(checksums)[:16])
    try:
        older = _history(folder, files)
    except DataError:
        older = None  # There is no telling which versions matter, so none is deleted.
    for name, data in (parts | {"checksums.json": checksums}).items():
        files.write(version.path(name), data)
    kept = list(dict.fromkeys([version.fingerprint, *(older or [])]))[:KEPT_VERSIONS]
    pointer = {"format": codec.FORMAT, "version": kept[0], "previous": kept[1:]}
    files.write(f"{folder}/{POINTER}", json.dumps(pointer, indent=1).encode())
    if older is not None:
        ours = filter(_OURS.fullmatch, _names(folder, files))
        live = {POINTER, LOCK} | {
            f"versions/{v}/{n}" for v in kept for n in [*parts, "checksums.json"]
        }
        files.delete(folder, [name for name in ours if name not in live])
    return version


def load(version: Version, files: Files = _LOCAL, labelled: bool = True) -> Model:
    """Without `labelled`, the vectors that only an update needs are left unread."""

    def read(name: str, digest: str) -> bytes:
        path = version.path(name)
        if not files.exists(path):
            raise DataError(f"the model is damaged: {path} is missing")
        data = files.read(path)
        if not _digest(data).startswith(digest):
            raise DataError(f"the model is damaged: {path} does not match its checksum")
        return data

    checksums = json.loads(read("checksums.json", version.fingerprint))
    return codec.decode(lambda name: read(name, checksums[name]), version.folder, labelled)


def _history(folder: str, files: Files) -> list[str]:
    path = f"{folder}/{POINTER}"
    if not files.exists(path):
        raise DataError(f"there is no model at {folder}; `ssokse train` makes one")
    try:
        pointer = json.loads(files.read(path))
        codec.check_format(pointer["format"], folder)
        history = [pointer["version"], *pointer["previous"]]
        if not all(re.fullmatch("[0-9a-f]{16}", version) for version in history):
            raise KeyError("version")
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise DataError(f"the model is damaged: {path} cannot be read") from None
    return history


def _names(folder: str, files: Files) -> list[str]:
    return [file.path.removeprefix(f"{folder}/") for file in files.under(folder)]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
