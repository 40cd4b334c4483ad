"""How every command saves a model: claim the folder, do the work, save one new version."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline_options.commands.versions import Saving
from ssokse.model.model import Model
from ssokse.store.writer import ModelWriter, writing
from transforms.io.storage import FILES, absolute


@contextmanager
def model_writer(path: str, existing: bool = False) -> Iterator[ModelWriter]:
    """Enter before any work. With `existing`, the folder must already hold a model."""
    with writing(absolute(path), FILES, existing) as writer:
        yield writer


def save_version(writer: ModelWriter, model: Model, saving: Saving) -> dict[str, Any]:
    """Save the model, and return what every such command reports."""
    version = writer.save(model, saving.promote, saving.keep_versions)
    return {
        "model": version.folder,
        "fingerprint": version.fingerprint,
        "path": version.location,
        "promoted": saving.promote,
    }


def describe_version(result: dict[str, Any]) -> str:
    if result["promoted"]:
        return f"The model is {result['model']} (version {result['fingerprint']})."
    return (
        f"The candidate is {result['path']}.\nMake it current with "
        f"`ssokse promote --model {result['model']} --version {result['fingerprint']}`."
    )
