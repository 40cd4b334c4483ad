"""The commands that prepare a corpus and learn from it."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import INPUT_HELP, MODEL_HELP, NAMES_HELP, Command
from pipeline_options.commands.versions import Saving
from ssokse.errors import UsageError
from ssokse.options import option
from ssokse.settings import PRESETS, Settings

_PREPARED = "a folder that `ssokse prepare` wrote, in place of --input"


@dataclass(frozen=True, kw_only=True)
class Prepare(Command):
    summary = "turn a corpus into vectors, to train or tune on more than once"
    output: str = option(MISSING, "folder for the prepared corpus", metavar="DIR")
    method: Settings


@dataclass(frozen=True, kw_only=True)
class Learn(Command):
    input: tuple[str, ...] = option((), INPUT_HELP, metavar="PATH")
    prepared: str | None = option(None, _PREPARED, metavar="DIR")
    label_names: str | None = option(None, NAMES_HELP, metavar="FILE")
    preset: str = option("default", "where the method's settings start", choices=tuple(PRESETS))
    method: Settings

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.input) == bool(self.prepared):
            raise UsageError("give either --input or --prepared")


@dataclass(frozen=True, kw_only=True)
class Train(Learn):
    summary = "learn a model from labelled and unlabelled documents"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    dry_run: bool = option(False, "check the settings and list the input, but write nothing")
    saving: Saving


@dataclass(frozen=True, kw_only=True)
class Tune(Learn):
    summary = "search the seven hyperparameters and the kernel at random"
    output: str = option(MISSING, "settings file to write, for `train --settings`", metavar="FILE")
    trials: int = option(30, "configurations to try", least=1)


@dataclass(frozen=True, kw_only=True)
class Update(Command):
    summary = "continue a model on new documents, as a new version"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    label_names: str | None = option(None, NAMES_HELP, metavar="FILE")
    saving: Saving
