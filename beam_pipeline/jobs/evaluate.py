"""Measure a model. A test set is small, so this runs in one process."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.evaluation_text import describe
from beam_pipeline.session import Session, session
from pipeline_options.commands.evaluate import Evaluate
from ssokse.corpus.label_changes import LabelChanges
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.errors import DataError, UsageError
from ssokse.evaluation.comparison import Comparison, compare
from ssokse.evaluation.evaluator import Evaluator
from ssokse.evaluation.gates import GATES, NO_NEGATIVES, failed_gates
from ssokse.evaluation.metrics import Evaluation
from ssokse.evaluation.mistakes import EXCERPT
from ssokse.inference.scoring import Scorer
from ssokse.model.model import Model
from ssokse.native.arrays import Array
from ssokse.progress import log
from ssokse.store import versions
from transforms.io.label_names import read_label_names
from transforms.io.own_file import OwnFile
from transforms.io.storage import FILES, absolute

__all__ = ["describe", "run"]


class _Measured(NamedTuple):
    evaluations: list[Evaluation]  # One for each model.
    documents: pa.Table  # The id, and the start of the text, of each one measured.
    trained_on: int  # Documents left out.
    rejected: int


def run(command: Evaluate) -> dict[str, Any]:
    folders = {"model": command.model, "against": command.against}
    with session(command, workers=False, report=command.report, **folders) as job:
        if command.report:
            _report_file(command.report).check()
        pinned = [versions.current(absolute(path), FILES) for path in folders.values() if path]
        models = [versions.load(version, FILES) for version in pinned]
        if command.min_accuracy is not None and not models[0].decisions.mode.single:
            raise UsageError("--min-accuracy needs a single-label model; use --min-f1")
        measured = _measure(job, command, models)

    evaluation, *others = measured.evaluations
    comparison = compare(evaluation, others[0], measured.documents) if others else None
    if evaluation.outcomes.support.any() and not evaluation.has_negatives:
        log.warning("Warning: %s", NO_NEGATIVES)
    if command.report:
        page = import_module("ssokse.evaluation.report").render(
            evaluation,
            models[0].labels.names,
            model=pinned[0].fingerprint,
            left_out=measured.trained_on,
            comparison=comparison,
            baseline=pinned[-1].fingerprint,
        )
        _report_file(command.report).write(page.encode())

    bounds = {gate: getattr(command, gate) for gate in GATES if getattr(command, gate) is not None}
    result = evaluation.summary | {
        "trained_on_documents": measured.trained_on,
        "rejected": measured.rejected,
        "calibration": [each._asdict() for each in evaluation.calibration],
        "labels": evaluation.labels,
        "failed_gates": list(failed_gates(evaluation, bounds, comparison)),
    }
    if evaluation.outcomes.single_label:
        result["confusions"] = [each._asdict() for each in evaluation.confusions]
    if comparison:
        result["against"] = {"fingerprint": pinned[-1].fingerprint} | _as_json(comparison)
    return result


def _measure(job: Session, command: Evaluate, models: list[Model]) -> _Measured:
    """Run every model over the same documents: those that none of them was trained on."""
    # If one model is from before a `relabel`, it is read in the labels of the other.
    latest = max((model.labels for model in models), key=lambda labels: len(labels.changes.steps))
    changes = latest.changes
    names = changes.read_names(read_label_names(command.label_names))
    findings = job.survey(ExpectedLabels(names, latest.ids, changes)).checked()
    evaluators = [
        Evaluator(Scorer(model), command.rule, renamed=_missed_changes(model, changes))
        for model in models
    ]
    excerpts, trained_on = [], 0
    for records in job.documents(findings):
        if not command.include_trained:
            seen = _trained_on(records, models)
            trained_on += int(seen.sum())
            records = records.filter(~seen)
        for evaluator in evaluators:
            evaluator.add(records["text"], records)
        labelled = records.filter(pc.is_valid(records["labels"]))
        starts = pc.utf8_slice_codeunits(labelled["text"], 0, EXCERPT)
        excerpts.append(pa.table({"id": labelled["id"], "text": starts}))
    if trained_on and not any(map(len, excerpts)):
        raise DataError(
            f"every labelled document ({trained_on:,}) was trained on, which would flatter the "
            "model; evaluate on others, or pass --include-trained"
        )
    evaluations = [evaluator.result() for evaluator in evaluators]
    return _Measured(evaluations, pa.concat_tables(excerpts), trained_on, findings.survey.rejected)


def _missed_changes(model: Model, changes: LabelChanges) -> dict[str, str | None]:
    return {} if model.labels.changes == changes else changes.former()


def _trained_on(records: pa.RecordBatch, models: list[Model]) -> Array:
    """Which records are labelled, and have a text that some model learnt labels from."""
    found = np.zeros(len(records), bool)
    labelled = np.flatnonzero(pc.is_valid(records["labels"]))
    for model in models:
        found[labelled] |= model.was_trained_on(records["text"].take(labelled))
    return found


def _as_json(comparison: Comparison) -> dict[str, Any]:
    changes = [each._asdict() for each in comparison.changes]
    for change in changes:
        del change["text"]  # Results end up in logs.
    return {
        "differences": {
            name: each._asdict() | {"verdict": each.verdict}
            for name, each in comparison.differences.items()
        },
        "labels_gained": [each._asdict() for each in comparison.gained],
        "labels_lost": [each._asdict() for each in comparison.lost],
        "changed_documents": changes,
    }


def _report_file(path: str) -> OwnFile:
    return OwnFile(absolute(path), "--report", _is_report)


def _is_report(data: bytes) -> bool:
    """Whether this begins and ends as our reports do."""
    head, _, body = data.partition(b"<style>")
    return (
        head.startswith(b"<!doctype html>\n")
        and head.endswith(b"<title>ssokse evaluation</title>\n")
        and body.rstrip().endswith(b"</body>\n</html>")
    )
