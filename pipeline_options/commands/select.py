"""The settings of `ssokse select`."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import MODEL_HELP, Command
from ssokse.options import option


@dataclass(frozen=True, kw_only=True)
class Select(Command):
    summary = "pick the documents most worth labelling next"
    model: str | None = option(
        None, f"{MODEL_HELP}; leave it out if there is none yet", metavar="DIR"
    )
    count: int = option(MISSING, "how many to pick", least=1, most=10_000)
    output: str = option(MISSING, "review sheet to write, as CSV", metavar="FILE")
    random_share: float = option(
        0.2, "share of the sheet that is drawn at random, to calibrate on", least=0, most=1
    )
    language: str = option("english", "the documents' language, if there is no model")
    teacher: str | None = option(
        None,
        "pretrained model that compares documents, if there is no model",
        metavar="auto|NAME|DIR",
    )
    seed: int = option(0, "seed of every random choice", least=0, most=2**32 - 1)
