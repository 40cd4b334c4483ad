"""Continue a model on new documents."""

from typing import Any

from beam_pipeline.console import import_quietly
from beam_pipeline.jobs import train
from beam_pipeline.preparation import prepare
from beam_pipeline.saving import describe_version, model_writer
from beam_pipeline.session import session
from beam_pipeline.work_folders import scratch
from pipeline_options.commands.learn import Update
from transforms.io.label_names import read_label_names
from transforms.io.storage import absolute


def run(command: Update) -> dict[str, Any]:
    with session(command, model=command.model) as job:
        folder, names = absolute(command.model), read_label_names(command.label_names)
        with model_writer(folder, existing=True) as writer, scratch(folder) as work:
            model = writer.current()
            prepared = prepare(
                job,
                work,
                model.settings,
                model.text_analyser(),
                model.labels.expected(names),
                model.vocabulary,
                needs_labels=False,
            )
            training = import_quietly("ssokse.training.update", command.verbose)
            updated = training.update(
                model,
                prepared.corpus(),
                model.labels.changes.read_names(names),
                doubt_empty=command.layout.doubts_empty_lists,
            )
            result = train.saved(job, writer, updated, command.saving, prepared.counts)
            return result | {"changed": updated is not model}


def describe(result: dict[str, Any]) -> str:
    if not result["changed"]:
        return f"Nothing in the input was new.\n{describe_version(result)}"
    return train.describe_saved(result, "Continued")
