"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics

from ssokse.evaluation.metrics import Evaluation, reliability


def render(evaluation: Evaluation, label_names: Mapping[str, str], model: str) -> str:
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    pages = jinja2.Environment(autoescape=True, trim_blocks=True)
    pages.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.3f}"
    values = vars(evaluation) | {"names": label_names, "model": model, "plots": _plots(evaluation)}
    return pages.from_string(source).render(values)


def _plots(evaluation: Evaluation) -> dict[str, str]:
    applies, scores, summary = evaluation.applies, evaluation.scores, evaluation.summary
    if applies.all() or not applies.any():
        return {}
    precision, recall, _ = metrics.precision_recall_curve(applies, scores)
    false, true, _ = metrics.roc_curve(applies, scores)
    promised, seen, _ = reliability(applies, scores)
    ours = summary["micro_recall"], summary["micro_precision"]
    return {
        "Precision and recall; the dot is the labels given": _plot(
            recall, precision, "Recall", "Precision", ours
        ),
        "ROC curve": _plot(false, true, "False positive rate", "True positive rate"),
        "Calibration": _plot(promised, seen, "Score", "Share that applied", marker="o"),
    }


def _plot(x: Any, y: Any, across: str, up: str, dot: Any = None, **style: Any) -> str:
    figure = Figure((3.6, 3.2), layout="constrained")
    axes = figure.subplots()
    shown = np.unique(np.linspace(0, len(x) - 1, 5000).astype(int))
    if dot:  # Most thresholds lie at full recall, so space the points by recall.
        shown = np.unique(x, return_index=True)[1]
        axes.plot(*dot, "o", color="#c2410c", zorder=3)
    else:
        axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(x[shown], y[shown], color="#1d4ed8", **style)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.25)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
