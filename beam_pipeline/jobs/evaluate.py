"""Measure a model. A test set is small, so this runs in one process."""

from importlib import import_module
from typing import Any

from beam_pipeline.console import listing
from beam_pipeline.session import session
from pipeline_options.commands.evaluate import Evaluate
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.evaluation.metrics import Evaluator
from ssokse.inference.scoring import Scorer
from ssokse.store import versions
from transforms.io.label_names import read_label_names
from transforms.io.own_file import OwnFile
from transforms.io.storage import FILES, absolute

SHOWN_LABELS = 100
_GATES = {
    "min_f1": "micro_f1",
    "min_macro_f1": "macro_f1",
    "min_auc": "micro_auc",
    "min_macro_auc": "macro_auc",
    "min_average_precision": "micro_average_precision",
}


def run(command: Evaluate) -> dict[str, Any]:
    with session(command, workers=False, model=command.model, report=command.report) as job:
        if command.report:
            _report_file(command.report).check()
        version = versions.current(absolute(command.model), FILES)
        model = versions.load(version, FILES, labelled=False)
        expected = ExpectedLabels(read_label_names(command.label_names), model.labels.ids)
        findings = job.survey(expected).checked()
        evaluator = Evaluator(Scorer(model), command.rule)
        for documents in job.documents(findings):
            evaluator.add(documents["text"], documents)
    evaluation = evaluator.result()
    if command.report:
        page = import_module("ssokse.evaluation.report").render(
            evaluation, model.labels.names, version.fingerprint
        )
        _report_file(command.report).write(page.encode())

    failed = []
    for gate, name in _GATES.items():
        least, found = getattr(command, gate), evaluation.summary[name]
        if least is not None and (found is None or found < least):
            shown = "undefined on these documents" if found is None else f"{found:.4f}"
            flag = "--" + gate.replace("_", "-")
            failed.append(f"{name.replace('_', ' ')} is {shown}; {flag} asks for {least}")
    return evaluation.summary | {
        "rejected": findings.survey.rejected,
        "labels": evaluation.labels,
        "failed_gates": failed,
    }


def describe(result: dict[str, Any]) -> str:
    rows = result["labels"]
    figures = {k: v for k, v in result.items() if not isinstance(v, list) and k != "seconds"}
    lines = [listing(figures), "", "support  precision  recall     f1    auc     ap  label"]
    for row in rows[:SHOWN_LABELS]:
        widths = zip(list(row.values())[2:], (10, 7, 6, 6, 6), strict=True)
        cells = ("-".rjust(n) if value is None else f"{value:{n}.3f}" for value, n in widths)
        lines.append(f"{row['support']:7} {' '.join(cells)}  {row['label']}")
    if len(rows) > SHOWN_LABELS:
        lines.append(f"and {len(rows) - SHOWN_LABELS:,} rarer labels, which --json lists")
    if unseen := result["unseen_labels"]:
        some = ", ".join(unseen[:20]) + ", ..." * (len(unseen) > 20)
        lines.append(f"\nUnseen in training, so counted as missed ({len(unseen):,}): {some}")
    return "\n".join(lines)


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
