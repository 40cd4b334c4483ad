"""Continue a model on new documents."""

from typing import Any

from beam_pipeline.jobs import train
from beam_pipeline.jobs.prepare import open_corpus, prepare, scratch
from beam_pipeline.session import import_quietly, read_label_names, session
from pipeline_options.commands.learn import Update
from ssokse.store import versions
from transforms.io.storage import FILES, absolute


def run(command: Update) -> dict[str, Any]:
    with session(command, model=command.model) as job:
        folder, names = absolute(command.model), read_label_names(command.label_names)
        versions.current(folder, FILES)  # Taking the lock would make a misspelt folder.
        with FILES.lock(folder), scratch(folder) as work:
            model = versions.load(versions.current(folder, FILES), FILES)
            index = prepare(job, work, model.settings, model.reader(), model.vocabulary)
            training = import_quietly("ssokse.training.train", command.verbose)
            model = training.update(model, open_corpus(work, index), names)
            return train.saved(job, model, folder, index["counts"])


def describe(result: dict[str, Any]) -> str:
    return train.describe(result, "Continued")
