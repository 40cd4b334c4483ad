"""Rename, merge and retire labels, as a new version of a model."""

from typing import Any

from beam_pipeline.console import import_quietly
from beam_pipeline.saving import describe_version, model_writer, save_version
from pipeline_options.commands.versions import Relabel
from pipeline_options.runners.runner import Runner
from ssokse.progress import counted
from ssokse.training.relabel import freed, needs_refit, plan, relabel
from transforms.io.label_names import read_label_changes


def run(command: Relabel) -> dict[str, Any]:
    Runner(command.beam)  # It checks Beam's flags, which say how to reach an object store.
    asked = read_label_changes(command.changes)
    with model_writer(command.model, existing=True) as writer:
        model = writer.current()
        change = plan(model.labels, asked)
        if refitted := needs_refit(model, change):
            import_quietly("ssokse.training.refit", command.verbose)
        relabelled = relabel(model, asked)
        return save_version(writer, relabelled, command.saving) | {
            "changes": {old: new for old, new in change.items() if old != new},
            "freed": freed(model.labels, asked),
            "refitted": refitted,
            "labels": len(relabelled.labels),
        }


def describe(result: dict[str, Any]) -> str:
    if not (result["changes"] or result["freed"]):
        return f"Nothing was left to change.\n{describe_version(result)}"
    lines = [
        f"{old} is retired." if new is None else f"{old} is now {new}."
        for old, new in result["changes"].items()
    ]
    lines += [f"{label} can be used again." for label in result["freed"]]
    scores = "It was fitted again" if result["refitted"] else "No other score has changed"
    summary = f"{scores}, and the model has {counted(result['labels'], 'label')}."
    return "\n".join([*lines, summary, describe_version(result)])
