"""What training chose and measured. None of it decides a score."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypedDict


class Origin(StrEnum):
    """What made a version of a model."""

    TRAIN = "train"
    UPDATE = "update"
    CALIBRATE = "calibrate"
    RELABEL = "relabel"
    UNKNOWN = "unknown"  # Format 1 did not say.


@dataclass(frozen=True)
class Recipe:
    """The settings that cross-validation chooses."""

    lambda3: float
    steps: int


@dataclass(frozen=True)
class Quality:
    """Micro-averaged, on labelled documents that the weights which scored them had not seen."""

    documents: int
    average_precision: float
    f1: float
    chance: float  # The average precision of each label's base rate alone.


class Reference(TypedDict, total=False):
    """How a model tags a sample of its own corpus, for later runs to be compared with."""

    documents: int
    unknown_word_rate: float
    untagged_share: float
    unfamiliar_share: float
    label_frequencies: dict[str, float]


@dataclass(frozen=True)
class Training:
    origin: Origin
    documents: int
    labelled: int
    calibrated_on: int  # How many were labelled when the decisions were last fitted.
    recipe: Recipe
    held_out: Quality | None  # None if no document could be held out.
    reference: Reference
    corpora: tuple[str, ...] = ()  # A digest of each input that the space has taken in.
