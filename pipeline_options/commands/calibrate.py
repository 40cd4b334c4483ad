"""The settings of `ssokse calibrate`."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import MODEL_HELP, Command
from pipeline_options.commands.versions import Saving
from ssokse.options import option


@dataclass(frozen=True, kw_only=True)
class Calibrate(Command):
    summary = "refit probabilities and thresholds on a random labelled sample, as a new version"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    saving: Saving
