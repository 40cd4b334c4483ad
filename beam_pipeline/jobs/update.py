"""Continue a model on new documents."""

from typing import Any

from beam_pipeline.console import import_quietly
from beam_pipeline.jobs import train
from beam_pipeline.preparation import prepare
from beam_pipeline.saving import model_writer
from beam_pipeline.session import session
from beam_pipeline.work_folders import scratch
from pipeline_options.commands.learn import Update
from ssokse.corpus.label_checks import ExpectedLabels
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
                ExpectedLabels(names, model.labels.ids),
                model.vocabulary,
                needs_labels=False,
            )
            training = import_quietly("ssokse.training.update", command.verbose)
            model = training.update(model, prepared.corpus(), names)
            return train.saved(job, writer, model, command.saving, prepared.counts)


def describe(result: dict[str, Any]) -> str:
    return train.describe_saved(result, "Continued")
