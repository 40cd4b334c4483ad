"""Search for settings, on a corpus that is prepared once."""

import json
import tempfile
from dataclasses import asdict
from typing import Any

from beam_pipeline.console import import_quietly, listing
from beam_pipeline.jobs.train import prepared
from beam_pipeline.session import session
from pipeline_options.commands.learn import Tune
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.errors import UsageError
from ssokse.progress import log
from ssokse.settings import Settings
from transforms.io.label_names import read_label_names
from transforms.io.own_file import OwnFile
from transforms.io.storage import absolute


def run(command: Tune) -> dict[str, Any]:
    with session(command, output=command.output) as job, tempfile.TemporaryDirectory() as work:
        if command.input and not job.runner.is_local:
            raise UsageError("on a cluster, run `ssokse prepare` and then tune with --prepared")
        output = OwnFile(absolute(command.output), "--output")
        output.check()
        names, trials = read_label_names(command.label_names), []
        with prepared(job, command, work, ExpectedLabels(names)) as material:
            corpus, settings, teacher, *_ = material
            search = import_quietly("ssokse.training.tuning", command.verbose).search
            for number, trial in enumerate(
                search(corpus, settings, names, command.trials, teacher), 1
            ):
                log.info("Trial %d of %d: average precision %.4f", number, command.trials, trial[0])
                trials.append(trial)
    best = max(trials, key=lambda trial: trial.average_precision)
    usual = asdict(Settings.of(command.preset, {}))
    changed = {name: value for name, value in asdict(settings).items() if value != usual[name]}
    chosen = {"preset": command.preset} | changed | best.settings
    lines = (
        f"{name} = {json.dumps(value)}\n" for name, value in chosen.items() if value is not None
    )
    output.write("".join(["[train]\n", *lines]).encode())
    return {
        "output": command.output,
        "average_precision": best.average_precision,
        "untuned_average_precision": trials[0].average_precision,
        "settings": best.settings,
        "trials": [trial._asdict() for trial in trials],
    }


def describe(result: dict[str, Any]) -> str:
    chosen = {k: "cross-validated" if v is None else v for k, v in result["settings"].items()}
    return (
        f"{listing(chosen)}\n\nHeld-out average precision {result['average_precision']:.4f}, "
        f"against {result['untuned_average_precision']:.4f} untuned.\n"
        f"Use them with `ssokse train --settings {result['output']}`."
    )
