"""Ask a teacher about a corpus, with its network as a stage of a pipeline."""

import uuid
from contextlib import nullcontext
from dataclasses import replace

from beam_pipeline.console import showing_progress
from beam_pipeline.session import Session
from ssokse.native.arrays import Array
from ssokse.settings import Settings
from ssokse.teacher.encoder import Network
from ssokse.teacher.lesson import ask
from ssokse.teacher.teacher import Teacher
from transforms.embed import Embed, Staged
from transforms.io.prepared import Prepared, write_lesson


def taught(job: Session, prepared: Prepared, teacher: Teacher, settings: Settings) -> Prepared:
    """Add the teacher's lesson to a corpus that has just been prepared."""
    folder = prepared.folder

    def run(network: Network, batches: list[Array]) -> Array:
        staged = Staged.write(folder, f"teacher-{uuid.uuid4().hex}", network, batches)
        try:
            local = job.runner.is_local
            progress = showing_progress(
                "Asking the teacher", staged.finished, " parts", staged.parts
            )
            with progress if local else nullcontext():
                job.runner.run(lambda pipeline: pipeline | "Embed" >> Embed(staged, threads=local))
            return staged.vectors()
        finally:
            staged.delete()

    with teacher.running_on(run):
        lesson = ask(teacher, prepared.corpus(), settings)
    write_lesson(folder, lesson)
    return replace(prepared, teacher=teacher.checkpoint.name)
