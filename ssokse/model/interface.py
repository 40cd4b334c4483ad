"""How a Python program spoke to a model, so that the model answers the same way once loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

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
