"""Options with their help and rules, and what annotations hold. `--help` imports this."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from ssokse.errors import UsageError


def option(default: Any, text: str, **rules: Any) -> Any:
    """A field with its help text and its rules: `least`, `most`, `choices` or `metavar`."""
    return field(default=default, metadata={"help": text, **rules})


def check_options(settings: Any) -> None:
    """Refuse a dataclass whose values break the rules of its `option` fields."""
    for each in fields(settings):
        rules, value = each.metadata, getattr(settings, each.name)
        name = "--" + each.name.replace("_", "-")
        for item in value if isinstance(value, tuple) else () if value is None else (value,):
            if "choices" in rules and item not in rules["choices"]:
                raise UsageError(f"{name} is {item!r}; use one of {', '.join(rules['choices'])}")
            if "least" in rules:
                least, most = rules["least"], rules.get("most", math.inf)
                if not (math.isfinite(item) and least <= item <= most):
                    span = f"at least {least}" if most == math.inf else f"from {least} to {most}"
                    raise UsageError(f"{name} is {item}; it must be {span}")


@dataclass(frozen=True)
class Rule:
    """Which labels a document gets. With nothing set, those over their own thresholds.

    Args:
        threshold: Give every label whose probability is at least this.
        top_k: Give the k best labels. With `threshold` or `min_precision`, give at most k.
        min_precision: Use the lowest threshold that was this precise on held-out documents.
        tag_unfamiliar: Give labels even to a document that is unlike the training corpus.
    """

    threshold: float | None = option(None, "give every label scored this high", least=0, most=1)
    top_k: int | None = option(
        None, "give the k best labels; with a threshold or precision, at most k", least=1
    )
    min_precision: float | None = option(
        None, "use the lowest threshold that was this precise out of fold", least=0, most=1
    )
    tag_unfamiliar: bool = option(False, "give labels even to documents unlike the training corpus")

    def __post_init__(self) -> None:
        check_options(self)
        if self.threshold is not None and self.min_precision is not None:
            raise UsageError("give either a threshold or a minimum precision, not both")


@dataclass(frozen=True)
class Extras:
    """What an annotation holds beside its labels.

    Args:
        all_scores: Add `scores`, the probability of every label.
        explain: Add to each label the `words` that drove it.
        embeddings: Add `embedding`, the document's semantic vector.
    """

    all_scores: bool = option(False, "add the probability of every label")
    explain: bool = option(False, "add the words that drove each label")
    embeddings: bool = option(False, "add each document's semantic vector")
