"""Prepare a corpus and keep it, for `train --prepared` and `tune --prepared`."""

from typing import Any

from beam_pipeline.preparation import prepare
from beam_pipeline.session import session
from beam_pipeline.teaching import taught
from beam_pipeline.work_folders import new_part
from pipeline_options.commands.learn import Prepare
from ssokse.progress import counted
from ssokse.teacher.teacher import open_teacher
from ssokse.text.analyser import Analyser
from transforms.io.prepared import publish
from transforms.io.storage import absolute


def run(command: Prepare) -> dict[str, Any]:
    analyser = Analyser.for_language(command.method.language, command.method.html)
    with session(command, output=command.output) as job:
        output = absolute(command.output)
        teacher = open_teacher(command.method.teacher, command.method.language)
        with new_part(output) as folder:
            prepared = prepare(
                job, folder, command.method, analyser, labels=None, needs_labels=False
            )
            publish(taught(job, prepared, teacher, command.method) if teacher else prepared)
    return {"output": output, "counts": prepared.counts, "counters": job.runner.counters}


def describe(result: dict[str, Any]) -> str:
    documents, labelled = result["counts"]["documents"], result["counts"]["labelled"]
    return (
        f"Prepared {counted(documents, 'document')}, {labelled:,} labelled, in {result['output']}."
    )
