"""The result of `ssokse evaluate`, as text."""

from collections.abc import Iterator
from typing import Any

from beam_pipeline.console import listing
from ssokse.evaluation.comparison import CONFIDENCE
from ssokse.progress import counted

_SHOWN_LABELS = 100
_SHOWN_UNSEEN = 20
_WIDTHS = {"precision": 10, "recall": 7, "f1": 6, "auc": 6, "average_precision": 6}


def describe(result: dict[str, Any]) -> str:
    sections = (_figures, _calibration, _labels, _confusions, _comparison)
    return "\n\n".join(filter(None, ("\n".join(section(result)) for section in sections)))


def _figures(result: dict[str, Any]) -> Iterator[str]:
    apart = "seconds", "trained_on_documents"
    yield listing({name: value for name, value in result.items() if name not in apart})
    if left_out := result["trained_on_documents"]:
        yield f"\nLeft out {counted(left_out, 'document')} that a model was trained on."


def _calibration(result: dict[str, Any]) -> Iterator[str]:
    if result["calibration"]:
        yield "  pairs  mean score  share right"
    for each in result["calibration"]:
        yield f"{each['pairs']:7} {each['mean_score']:11.3f} {each['share_right']:12.3f}"


def _labels(result: dict[str, Any]) -> Iterator[str]:
    rows = result["labels"]
    yield "support  precision  recall     f1    auc     ap  label"
    for row in rows[:_SHOWN_LABELS]:
        cells = " ".join(_figure(row[name]).rjust(width) for name, width in _WIDTHS.items())
        yield f"{row['support']:7} {cells}  {row['label']}"
    if len(rows) > _SHOWN_LABELS:
        yield f"and {len(rows) - _SHOWN_LABELS:,} rarer labels, which --json lists"
    if unseen := result["unseen_labels"]:
        shown = unseen[:_SHOWN_UNSEEN]
        if len(unseen) > _SHOWN_UNSEEN:
            shown.append("...")
        yield f"\nUnseen in training, so counted as missed ({len(unseen):,}): {', '.join(shown)}"


def _confusions(result: dict[str, Any]) -> Iterator[str]:
    if result.get("confusions"):
        yield "documents  most confused: true label -> label given"
    for each in result.get("confusions", ()):
        true, given = (each[name] or "(no label)" for name in ("label", "given"))
        yield f"{each['documents']:9}  {true} -> {given}"


def _comparison(result: dict[str, Any]) -> Iterator[str]:
    against = result.get("against")
    if not against:
        return
    yield f"Against version {against['fingerprint']}:"
    yield f"{'':23}  model  against  difference  {CONFIDENCE:.0%} interval"
    for name, each in against["differences"].items():
        yield (
            f"{name.replace('_', ' '):23} {each['candidate']:6.3f} {each['baseline']:8.3f} "
            f"{each['difference']:+11.3f}  {each['low']:+.3f} to {each['high']:+.3f}  "
            f"{each['verdict']}"
        )
    for verb in "gained", "lost":
        if moves := against[f"labels_{verb}"]:
            listed = ", ".join(f"{each['label']} {each['difference']:+.3f}" for each in moves)
            yield f"Labels that {verb} most F1: {listed}"
    mistakes = [each["more_mistakes"] for each in against["changed_documents"]]
    better, worse = sum(n < 0 for n in mistakes), sum(n > 0 for n in mistakes)
    yield (
        f"The labels of {counted(len(mistakes), 'document')} changed: {better:,} for the better, "
        f"{worse:,} for the worse. --json and --report list them."
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
