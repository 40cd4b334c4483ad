"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping
from importlib.resources import files

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn import metrics

from ssokse.evaluation.comparison import CONFIDENCE, Comparison
from ssokse.evaluation.gates import NO_NEGATIVES
from ssokse.evaluation.metrics import Evaluation
from ssokse.native.arrays import Array

_SHOWN_CHANGES = 50
_CURVE_POINTS = 2000  # More cannot be seen, and make the page large.
_BLUE, _ORANGE = "#1d4ed8", "#c2410c"


def render(
    evaluation: Evaluation,
    label_names: Mapping[str, str],
    model: str,
    left_out: int = 0,
    comparison: Comparison | None = None,
    baseline: str | None = None,
) -> str:
    """The page.

    Args:
        evaluation: The model's figures.
        label_names: Shown beside the labels that have one.
        model: The model's fingerprint.
        left_out: How many documents were left out because they were trained on.
        comparison: With the model whose fingerprint is `baseline`.
        baseline: That fingerprint.
    """
    source = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    pages = jinja2.Environment(autoescape=True, trim_blocks=True)
    pages.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.3f}"
    pages.filters["signed"] = "{:+.3f}".format
    pages.filters["thousands"] = "{:,}".format
    return pages.from_string(source).render(
        vars(evaluation),
        names=label_names,
        model=model,
        left_out=left_out,
        warning=None if evaluation.has_negatives else NO_NEGATIVES,
        plots=_plots(evaluation),
        comparison=comparison,
        baseline=baseline,
        confidence=f"{CONFIDENCE:.0%}",
        shown_changes=_SHOWN_CHANGES,
    )


def _plots(evaluation: Evaluation) -> dict[str, str]:
    """Each plot as a data URL, by its caption."""
    applies, scores, weights = evaluation.outcomes.ranked().weighted_pairs()
    if not (weights[applies].any() and weights[~applies].any()):
        return {}

    curve = _axes("Recall", "Precision")
    precision, recall, _ = metrics.precision_recall_curve(applies, scores, sample_weight=weights)
    steps = np.unique(recall, return_index=True)[1]  # Most thresholds lie at full recall.
    curve.plot(*_thinned(recall[steps], precision[steps]), color=_BLUE)
    given = evaluation.summary["micro_recall"], evaluation.summary["micro_precision"]
    curve.plot(*given, "o", color=_ORANGE)

    roc = _axes("False positive rate", "True positive rate", diagonal=True)
    false_rate, true_rate, _ = metrics.roc_curve(applies, scores, sample_weight=weights)
    roc.plot(*_thinned(false_rate, true_rate), color=_BLUE)

    diagram = _axes("Score", "Share that applied", diagonal=True)
    bins = evaluation.calibration
    promised, seen = [each.mean_score for each in bins], [each.share_right for each in bins]
    diagram.plot(promised, seen, color=_BLUE, marker="o")
    return {
        "Precision and recall; the dot is the labels given": _data_url(curve),
        "ROC curve": _data_url(roc),
        "Calibration, of the scores that bear on a decision": _data_url(diagram),
    }


def _axes(across: str, up: str, diagonal: bool = False) -> Axes:
    axes = Figure((3.6, 3.2), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.25)
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="grey")
    return axes


def _thinned(x: Array, y: Array) -> tuple[Array, Array]:
    shown = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).astype(int))
    return x[shown], y[shown]


def _data_url(axes: Axes) -> str:
    image, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
