"""Make a kept version of a model current."""

from typing import Any

from beam_pipeline.saving import model_writer
from pipeline_options.commands.versions import Promote
from pipeline_options.runners.runner import Runner


def run(command: Promote) -> dict[str, Any]:
    Runner(command.beam)  # It checks Beam's flags, which say how to reach an object store.
    with model_writer(command.model, existing=True) as writer:
        previous = writer.promote(command.version)
    return {"model": writer.path, "fingerprint": command.version, "previous": previous}


def describe(result: dict[str, Any]) -> str:
    now = f"The current version of {result['model']} is {result['fingerprint']}."
    return f"{now} The one before it was {result['previous']}." if result["previous"] else now
