"""How every command saves a model: claim the folder, do the work, save one new version."""

from contextlib import AbstractContextManager
from typing import Any

from pipeline_options.commands.versions import Saving
from ssokse.errors import DataError
from ssokse.model.model import Model
from ssokse.store.writer import ModelWriter, writing
from ssokse.training.readiness import beats_chance
from transforms.io.storage import FILES, absolute

_NO_BETTER = "on held-out documents the new version is no better than base rates"
_NO_LABELS = "the new version had no labelled document to learn from"


def model_writer(path: str, existing: bool = False) -> AbstractContextManager[ModelWriter]:
    """Enter before any work. With `existing`, the folder must already hold a model."""
    return writing(absolute(path), FILES, existing)


def save_version(writer: ModelWriter, model: Model, saving: Saving) -> dict[str, Any]:
    """Save the model, and return what every such command reports.

    One that is no better than chance stays a candidate if the current one works, and fails the run.
    """
    useless = not _works(model)
    held_back = saving.promote and useless and _has_working_model(writer)
    why = _NO_BETTER if model.training.labelled else _NO_LABELS
    promote = saving.promote and not held_back
    version = writer.save(model, promote, saving.keep_versions)
    return {
        "model": version.folder,
        "fingerprint": version.fingerprint,
        "path": version.location,
        "promoted": promote,
        "failed_gates": [f"{why}, so the current one stays"] if held_back else [],
    }


def _works(model: Model) -> bool:
    """A model from names alone is a first step, or else a sign that an export lost its labels."""
    return model.training.labelled > 0 and beats_chance(model.training.held_out)


def _has_working_model(writer: ModelWriter) -> bool:
    try:
        return _works(writer.current())
    except DataError:  # There is none, or it is damaged.
        return False


def describe_version(result: dict[str, Any]) -> str:
    if result["promoted"]:
        return f"The model is {result['model']} (version {result['fingerprint']})."
    return (
        f"The candidate is {result['path']}.\nMake it current with "
        f"`ssokse promote --model {result['model']} --version {result['fingerprint']}`."
    )
