"""Whether a run looks like the corpus that its model was trained on."""

import math
from typing import Any

LEAST_DOCUMENTS = 100
SIGMAS = 4  # Standard errors that are beyond chance, even over many labels and nights.
RISE = 0.1  # In a rate, that is worth a warning.


def compare(run: dict[str, Any], reference: dict[str, Any]) -> list[str]:
    """Warnings about whichever statistics the reference has."""
    if run["documents"] < LEAST_DOCUMENTS:
        return []
    warnings = []
    rates = {
        "unknown_word_rate": "of words are unknown",
        "untagged_share": "of documents got no label",
    }
    for name, what in rates.items():
        if name in reference and run[name] > reference[name] + RISE:
            warnings.append(f"{run[name]:.0%} {what}, against {reference[name]:.0%} in training")
    spread = math.sqrt(1 / run["documents"] + 1 / reference["documents"])
    if (usual := reference.get("unfamiliar_share")) is not None:
        now = run["unfamiliar_share"]
        if now > 2 * usual + SIGMAS * math.sqrt(usual) * spread:
            warnings.append(
                f"{now:.1%} of documents are unfamiliar, against {usual:.1%} in training"
            )
    for label, then in reference.get("label_frequencies", {}).items():
        now = run["label_frequencies"].get(label, 0.0)
        low, high = sorted([then, now])
        if high > 2 * low and high - low > max(0.05, SIGMAS * math.sqrt(high * (1 - low)) * spread):
            warnings.append(
                f"{label!r} is on {now:.0%} of documents, against {then:.0%} in training"
            )
    return warnings
