"""Refit a model's decisions on a labelled sample. It is small, so this runs in one process."""

from typing import Any

import pyarrow as pa

from beam_pipeline.saving import describe_version, model_writer, save_version
from beam_pipeline.session import session
from beam_pipeline.training_text import describe_quality, fitness
from pipeline_options.commands.calibrate import Calibrate
from ssokse.corpus.vectors import Source, labels_in
from ssokse.errors import DataError
from ssokse.progress import counted
from ssokse.training.recalibration import recalibrate
from transforms.io.records import sources_of


def run(command: Calibrate) -> dict[str, Any]:
    with (
        session(command, workers=False, model=command.model) as job,
        model_writer(command.model, existing=True) as writer,
    ):
        model = writer.current()
        findings = job.survey(model.labels.expected({})).checked()
        if not len(findings.labelled):
            raise DataError("no document is labelled; check --label-field")
        labelled = pa.Table.from_batches(
            each.filter(each["labels"].is_valid()) for each in job.documents(findings)
        )
        picked = sources_of(labelled["origin"]) == Source.PICKED
        trained_on = model.was_trained_on(labelled["text"].combine_chunks())
        sample = labelled.filter(~picked & ~trained_on)
        if not len(sample):
            raise DataError(
                "every labelled document was trained on, or picked for being hard; label a random "
                "sample, as `ssokse select --random-share 1` draws"
            )
        calibrated = recalibrate(model, sample)
        return save_version(writer, calibrated, command.saving) | {
            "held_out": fitness(calibrated)["held_out"],
            "label_mode": calibrated.decisions.mode,
            "best_precision": float(calibrated.decisions.precisions.max()),
            "trained_on_documents": int(trained_on.sum()),
            "picked_documents": int((picked & ~trained_on).sum()),
            "unseen_labels": sorted(labels_in(sample) - set(model.labels)),
            "rejected": findings.survey.rejected,
        }


def describe(result: dict[str, Any]) -> str:
    lines = [
        f"Calibrated in {result['seconds']} s.",
        describe_version(result),
        describe_quality(result["held_out"]),
        f"The sample supports a --min-precision of up to {result['best_precision'] // 0.01 / 100}.",
    ]
    if count := result["trained_on_documents"]:
        lines.append(f"Left out {counted(count, 'document')} that the model was trained on.")
    if count := result["picked_documents"]:
        lines.append(f"Left out {counted(count, 'document')} that `select` did not draw at random.")
    if count := len(result["unseen_labels"]):
        lines.append(f"Passed over {counted(count, 'label')} that the model lacks; see --json.")
    return "\n".join(lines)
