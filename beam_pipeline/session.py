"""What every job starts with: a checked runner and a list of input files."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

from pipeline_options.commands.base import Command
from pipeline_options.runners.runner import Build, Runner
from ssokse.errors import DataError
from ssokse.progress import bar, log
from transforms.io.records import Batch
from transforms.io.sources import Piece, compression_of, find_files, split
from transforms.io.storage import FILES, File, absolute
from transforms.read import RECORDS_READ, read_piece


@dataclass(frozen=True)
class Session:
    command: Command
    runner: Runner
    files: list[File]

    @property
    def pieces(self) -> list[Piece]:
        return split(self.files, self.command.layout)

    def run(self, what: str, build: Build) -> None:
        """Run a pipeline, showing how many records local workers have read."""
        log.info(what)
        done, before = threading.Event(), RECORDS_READ[0]

        def show() -> None:
            with bar(what, unit=" records", unit_scale=True) as shown:
                while not done.wait(0.2) and self.runner.is_local:
                    shown.update(RECORDS_READ[0] - before - shown.n)

        watcher = threading.Thread(target=show, daemon=True)
        watcher.start()
        try:
            self.runner.run(build)
        finally:
            done.set()
            watcher.join()

    def batches(self, labelled: bool) -> Iterator[Batch]:
        """The input, read in this process."""
        with bar("Reading", unit=" records", unit_scale=True) as shown:
            for piece in sorted(self.pieces, key=lambda piece: (piece.files, piece.start)):
                for batch in read_piece(piece, self.command.layout, labelled):
                    shown.update(len(batch.documents))
                    yield batch


@contextmanager
def session(command: Command, workers: bool = True, **shared: str | None) -> Iterator[Session]:
    """`shared` names the folders, other than the input, that a cluster's workers will use."""
    runner = Runner(command.beam)
    folders = {f"--{name}": absolute(path) for name, path in shared.items() if path}
    inputs = {f"--input {path}": absolute(path) for path in command.input}
    with runner.checked(folders | inputs if workers else {}):
        files = find_files(command.input, command.layout, ours=list(folders.values()))
        size = sum(file.size * (4 if compression_of(file.path) else 1) for file in files)
        # A lone file that cannot be split is one worker's job however large it is.
        shared_out = workers and len(split(files, command.layout, 1 << 24)) > 1
        with runner.workers(size if shared_out else 0):
            yield Session(command, runner, files)


def read_label_names(path: str | None) -> dict[str, str]:
    if not path:
        return {}
    try:
        names = json.loads(FILES.read(absolute(path)).decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read the label names in {path}: {error}") from None
    if not (
        isinstance(names, dict) and all(key and isinstance(v, str) for key, v in names.items())
    ):
        raise DataError(f"{path} must be a JSON object from each label to its name, as text")
    return names


def import_quietly(name: str, verbose: bool) -> ModuleType:
    """TensorFlow's native code writes to standard error before its log level applies."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        if not verbose:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        return import_module(name)
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def listing(values: dict[str, Any]) -> str:
    width = max(map(len, values), default=0)
    shown = {
        k: f"{v:,}" if type(v) is int else f"{v:.4g}" if type(v) is float else v
        for k, v in values.items()
    }
    return "\n".join(f"{name.replace('_', ' '):{width}}  {value}" for name, value in shown.items())
