"""What every job starts with: a checked runner and a list of input files."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import pyarrow as pa

from beam_pipeline.console import showing_progress
from pipeline_options.commands.base import Command
from pipeline_options.runners.local import WORKER_BYTES
from pipeline_options.runners.runner import Build, Runner
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.layout import Conflicts
from ssokse.progress import bar, log
from transforms.io.claims import with_settled_labels
from transforms.io.listing import matches
from transforms.io.records import Batch
from transforms.io.sources import Piece, find_files, split, unpacked_size
from transforms.io.storage import File, absolute
from transforms.read import RECORDS_READ, read_piece
from transforms.survey import Findings, Standards, survey_here


@dataclass(frozen=True)
class Session:
    """A command, the runner of its pipelines, and the files that they read."""

    command: Command
    runner: Runner
    files: list[File]

    @property
    def pieces(self) -> list[Piece]:
        return split(self.files, self.command.layout)

    def standards(self, labels: ExpectedLabels | None) -> Standards:
        """What a survey holds the input to. With no `labels`, theirs are not checked."""
        command, order = self.command, dict[str, int]()
        if command.layout.conflicts == Conflicts.LAST:
            for rank, path in enumerate(command.input):
                order |= {file.path: rank for match in matches(path) for file in match.files}
        return Standards(command.layout, command.max_rejected, order, labels)

    def survey(self, labels: ExpectedLabels) -> Findings:
        """Survey the input in this process."""
        return survey_here(lambda: self.batches(labelled=True), self.standards(labels))

    def documents(self, findings: Findings) -> Iterator[pa.RecordBatch]:
        """The input with the labels that a survey settled, read in this process."""
        for batch in self.batches(labelled=True):
            yield with_settled_labels(batch.documents, findings.labelled)

    def run(self, what: str, build: Build) -> None:
        """Run a pipeline. Only local workers can tell how many records they have read."""
        log.info(what)
        progress = showing_progress(what, lambda: RECORDS_READ[0])
        with progress if self.runner.is_local else nullcontext():
            self.runner.run(build)

    def batches(self, labelled: bool) -> Iterator[Batch]:
        """The input, read in this process."""
        with bar("Reading", unit=" records", unit_scale=True) as shown:
            for piece in sorted(self.pieces, key=lambda piece: (piece.files, piece.start)):
                for batch in read_piece(piece, self.command.layout, labelled):
                    shown.update(len(batch.documents))
                    yield batch


@contextmanager
def session(command: Command, workers: bool = True, **shared: str | None) -> Iterator[Session]:
    """Check the runner's flags, find the input, and start local workers if they would help.

    Args:
        command: What the user asked for.
        workers: False for a job that runs no pipeline.
        shared: By its flag's name, each folder besides the input that workers will use.
    """
    runner = Runner(command.beam)
    folders = {f"--{name}": absolute(path) for name, path in shared.items() if path}
    inputs = {f"--input {path}": absolute(path) for path in command.input}
    with runner.checked(folders | inputs if workers else {}):
        files = find_files(command.input, command.layout, ours=list(folders.values()))
        # A lone file that cannot be split is one worker's job however large it is.
        divisible = workers and len(split(files, command.layout, WORKER_BYTES)) > 1
        with runner.workers(sum(map(unpacked_size, files)) if divisible else 0):
            yield Session(command, runner, files)
