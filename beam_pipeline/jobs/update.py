"""Continue a model on new documents."""

from typing import Any

from beam_pipeline.console import import_quietly
from beam_pipeline.jobs import train
from beam_pipeline.preparation import prepare
from beam_pipeline.session import session
from beam_pipeline.work_folders import scratch
from pipeline_options.commands.learn import Update
from ssokse.store import versions
from transforms.io.label_names import read_label_names
from transforms.io.storage import FILES, absolute


def run(command: Update) -> dict[str, Any]:
    with session(command, model=command.model) as job:
        folder, names = absolute(command.model), read_label_names(command.label_names)
        versions.current(folder, FILES)  # Taking the lock would make a misspelt folder.
        with FILES.lock(folder), scratch(folder) as work:
            model = versions.load(versions.current(folder, FILES), FILES)
            prepared = prepare(
                job, work, model.settings, model.reader(), model.vocabulary, needs_labels=False
            )
            training = import_quietly("ssokse.training.train", command.verbose)
            model = training.update(model, prepared.corpus(), names)
            return train.saved(job, model, folder, prepared.counts)


def describe(result: dict[str, Any]) -> str:
    return train.describe(result, "Continued")
