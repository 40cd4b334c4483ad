"""What the commands that fit a model say about its quality."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ssokse.corpus.vectors import Source, sources
from ssokse.model.decisions import LabelMode
from ssokse.model.model import Model
from ssokse.progress import counted
from ssokse.training.readiness import FEW_EXAMPLES, beats_chance, scarce_labels

SHOWN_LABELS = 10
_MODES = {
    LabelMode.MULTIPLE: "A document may get several labels.",
    LabelMode.EXACTLY_ONE: "A document gets one label; --label-mode multiple allows several.",
    LabelMode.AT_MOST_ONE: (
        "A document gets one label or none; --label-mode multiple allows several."
    ),
}


def fitness(model: Model) -> dict[str, Any]:
    assert model.labelled is not None
    quality = model.training.held_out
    return {
        "label_mode": model.decisions.mode,
        "background": int(np.sum(sources(model.labelled) == Source.BACKGROUND)),
        "held_out": quality and asdict(quality) | {"beats_chance": beats_chance(quality)},
        "scarce_labels": scarce_labels(model),
        "from_names_alone": not model.training.labelled,
    }


def describe_fitness(result: dict[str, Any]) -> str:
    if result["from_names_alone"]:
        return (
            "It knows the labels by their names alone, so its scores rank them but are not "
            "calibrated.\n`ssokse select --model` will now suggest a label for each document."
        )
    lines = [_MODES[result["label_mode"]]] if result["labels"] > 1 else []
    if result["background"]:
        lines.append(
            f"With only positive examples, it learnt against {result['background']:,} unlabelled "
            "documents.\nIts figures are estimates until `ssokse calibrate` measures them."
        )
    lines.append(describe_quality(result["held_out"]))
    if scarce := result["scarce_labels"]:
        shown = [f"{label} ({count})" for label, count in list(scarce.items())[:SHOWN_LABELS]]
        if len(scarce) > SHOWN_LABELS:
            shown.append(f"and {len(scarce) - SHOWN_LABELS:,} more, which --json lists")
        lines.append(
            f"Under {FEW_EXAMPLES} examples for {counted(len(scarce), 'label')}: "
            f"{', '.join(shown)}."
        )
    return "\n".join(lines)


def describe_quality(quality: dict[str, Any] | None) -> str:
    if not quality:
        return "No labelled document was held out, so the model's quality is unknown."
    line = (
        f"On {counted(quality['documents'], 'held-out document')}: F1 {quality['f1']:.2f}, "
        f"average precision {quality['average_precision']:.2f} "
        f"(base rates alone give {quality['chance']:.2f})."
    )
    if not quality["beats_chance"]:
        line += "\nThat is no better than chance: check the labels, or label more documents."
    return line
