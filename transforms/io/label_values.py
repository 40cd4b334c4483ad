"""What a record's label fields say, in each of the forms that people write them."""

import math
import numbers
from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ssokse.errors import DataError
from ssokse.layout import EmptyLabels, Layout
from transforms.io.cells import SEPARATOR, labels_in_cell
from transforms.io.json_text import Number
from transforms.io.records import Origin

OWN_OUTPUT = (
    "these labels are a model's own guesses, as `ssokse annotate` writes them; leave the file "
    "out, or pass --trust-annotations if somebody has checked them"
)
BITS = frozenset(["0", "1", "0.0", "1.0"])
_TICKS = {
    **dict.fromkeys(["true", "t", "yes", "y", "x"], True),
    **dict.fromkeys(["false", "f", "no", "n"], False),
    **dict.fromkeys(["", "none", "nan", "na", "n/a", "null", "\\n"], None),  # Not checked.
}


class Said(NamedTuple):
    """Both lists are sorted, with no repeat."""

    labels: list[str] | None  # None: unlabelled.
    not_labels: list[str] | None  # Not None: labels in neither list were not checked.
    origin: Origin


def from_fields(labels: Any, not_labels: Any, layout: Layout) -> Said:
    """From the values of the label field and of the field of labels that do not apply."""
    separator = layout.label_separator or SEPARATOR
    labels, not_labels = _parsed(labels, separator), _parsed(not_labels, separator)
    denied = _listed(not_labels, layout.not_label_field, layout)
    if isinstance(labels, Mapping):
        ticks = {_label(label, layout.label_field, layout): labels[label] for label in labels}
        return from_ticks(dict.fromkeys(denied or [], False) | ticks, layout)
    given = _listed(labels, layout.label_field, layout)
    if given == [] and layout.empty_labels == EmptyLabels.UNLABELLED:
        given, denied = None, denied or None
    if denied is None:
        return Said(given, None, Origin.LIST)
    if both := set(given or ()) & set(denied):
        raise DataError(f"the label {min(both)!r} both applies and does not")
    return Said(given or [], denied, Origin.LIST)


def from_ticks(ticks: Mapping[str, Any], layout: Layout) -> Said:
    """From a yes, a no or a blank for each label."""
    applies, does_not = [], []
    for label, value in sorted(ticks.items()):
        word = str(value).strip()
        tick = None if word in layout.null_labels else _tick(label, word)
        if tick:
            applies.append(label)
        elif tick is not None:
            does_not.append(label)
    if not (applies or does_not):
        return Said(None, None, Origin.TICKS)
    return Said(applies, does_not, Origin.TICKS)


def _tick(label: str, word: str) -> bool | None:
    if word.lower() in _TICKS:
        return _TICKS[word.lower()]
    with suppress(ValueError):
        if float(word) in (0, 1):
            return bool(float(word))
    raise DataError(
        f"the label {label!r} has the value {word[:60]!r}, which is not 1, 0, true, false or blank"
    )


def _parsed(value: Any, separator: str) -> Any:
    if value is None:
        return None
    if isinstance(value, str) and not isinstance(value, Number):
        return labels_in_cell(value, separator)
    if isinstance(value, bool):  # A column of yes or no, as the labels 1 and 0.
        return [int(value)]
    if isinstance(value, Number | numbers.Real | Decimal):
        return [value]
    return value


def _listed(value: Any, name: str, layout: Layout) -> list[str] | None:
    if value is None:
        return None
    if not isinstance(value, list | tuple | set | np.ndarray):
        raise DataError(f"{name!r} must be a label or a list of labels")
    if all(type(item) is str and item and item not in BITS for item in value):
        labels = set(value)  # By far the commonest case, in which nothing needs a closer look.
    else:
        _refuse_vector(value, name)
        labels = {_label(item, name, layout) for item in value}
    if labels and labels.issubset(layout.null_labels):
        return None
    return sorted(labels.difference(layout.null_labels))


def _label(item: Any, name: str, layout: Layout) -> str:
    if isinstance(item, Mapping) and {"label", "score"} <= item.keys():
        if not layout.trust_annotations:
            raise DataError(OWN_OUTPUT)
        item = item["label"]
    if isinstance(item, float) and math.isfinite(item):
        # pandas turns a column of integers into floats as soon as one is missing.
        item = int(item) if item.is_integer() else str(item)
    if isinstance(item, bool) or not isinstance(item, str | numbers.Integral | Decimal):
        raise DataError(f"each of {name!r} must be text or a number")
    if item == "":
        raise DataError(f"{name!r} holds an empty label")
    return str(item)


def _refuse_vector(items: Collection[Any], name: str) -> None:
    """Only 0 and 1, with a repeat: as a set, [0, 1, 1] would be the labels 0 and 1."""
    words = [str(int(item) if isinstance(item, bool) else item) for item in items]
    booleans = any(isinstance(item, bool) for item in items)
    if BITS.issuperset(words) and (booleans or len(set(words)) < len(words)):
        raise DataError(
            f"{name!r} is a 0/1 vector, which does not say what its places stand for; list the "
            "labels that apply, or give each a column and pass --label-columns"
        )
