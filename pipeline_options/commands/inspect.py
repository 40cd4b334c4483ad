"""The settings of `ssokse inspect`."""

from dataclasses import dataclass

from pipeline_options.commands.base import INPUT_HELP, MODEL_HELP, NAMES_HELP, Command
from ssokse.errors import UsageError
from ssokse.options import option


@dataclass(frozen=True, kw_only=True)
class Inspect(Command):
    summary = "describe a corpus or a model"
    input: tuple[str, ...] = option((), INPUT_HELP, metavar="PATH")
    model: str | None = option(None, MODEL_HELP, metavar="DIR")
    label_names: str | None = option(None, NAMES_HELP, metavar="FILE")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.input or self.model):
            raise UsageError("give --input, --model or both")
