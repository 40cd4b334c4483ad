"""The settings that every command has."""

from dataclasses import MISSING, dataclass
from typing import ClassVar

from ssokse.layout import Layout
from ssokse.options import check_options, option

INPUT_HELP = "files, folders or globs"
NAMES_HELP = "every label: a JSON object from each to its name or description, or a plain list"
MODEL_HELP = "the model's folder"


@dataclass(frozen=True, kw_only=True)
class AnyCommand:
    summary: ClassVar[str]
    json: bool = option(False, "print the result as JSON")
    quiet: bool = option(False, "show no progress")
    verbose: bool = option(False, "show Beam's and TensorFlow's logs, and tracebacks")
    beam: tuple[str, ...] = ()  # The flags that pass through.

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True)
class Command(AnyCommand):
    """A command that reads documents."""

    input: tuple[str, ...] = option(MISSING, INPUT_HELP, metavar="PATH")
    max_rejected: float = option(0.01, "share of records that may be bad", least=0, most=1)
    layout: Layout
