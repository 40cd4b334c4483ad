"""How a Python program spoke to a model, so that the model answers the same way once loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from operator import itemgetter
from typing import Any

from ssokse.model.labels import LabelSet
from ssokse.options import Rule


class Form(StrEnum):
    """Of the labels that were given, and so of those that are predicted."""

    LISTS = "lists"
    SINGLE = "single"
    MATRIX = "matrix"
    SPARSE_MATRIX = "sparse-matrix"

    @property
    def is_matrix(self) -> bool:
        return self in (Form.MATRIX, Form.SPARSE_MATRIX)


@dataclass(frozen=True)
class Interface:
    """Only `Annotator` reads this. A model from the command line has the defaults."""

    form: Form = Form.LISTS
    # The value that each label had before it became text, in the order of a matrix's columns.
    classes: Mapping[str, Any] = field(default_factory=dict)
    text_fields: tuple[str, ...] = ()  # The columns of a table that hold the text, if not one.
    rule: Rule = field(default_factory=Rule)

    def classes_of(self, labels: LabelSet) -> dict[str, Any]:
        """Each label with its value, in the order of scikit-learn's `classes_`."""
        placed = [labels.changes.current(label) for label in self.classes]
        order = [x for x in dict.fromkeys([*placed, *labels]) if x is not None and x in labels]
        numbered = {type(value) for value in self.classes.values()} == {int}

        def value_of(label: str) -> Any:
            if label in self.classes:
                return self.classes[label]
            # It came as text: from `label_names`, or from the command line.
            return int(label) if numbered and label.isdecimal() else label

        values = {label: value_of(label) for label in order}
        if self.form is not Form.SINGLE:
            return values
        numeric = [isinstance(value, int | float) for value in values.values()]
        if all(numeric):
            return dict(sorted(values.items(), key=itemgetter(1)))
        if any(numeric):  # scikit-learn cannot sort numbers among texts.
            return {label: label for label in sorted(values)}
        return dict(sorted(values.items()))
