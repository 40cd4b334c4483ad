"""The commands that look after a model's versions, and the settings of those that save one."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import MODEL_HELP, AnyCommand
from ssokse.options import check_options, option


@dataclass(frozen=True)
class Saving:
    """What becomes of a new version."""

    promote: bool = option(True, "make the new version current, or leave it as a candidate")
    keep_versions: int | None = option(
        None, "how many versions the folder keeps from now on (at first 3)", least=1
    )

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True, kw_only=True)
class Versions(AnyCommand):
    summary = "list the versions of a model"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class Promote(AnyCommand):
    summary = "make a kept version current, whether it is newer or older"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    version: str = option(MISSING, "as `ssokse versions` lists it", metavar="FINGERPRINT")


@dataclass(frozen=True, kw_only=True)
class Relabel(AnyCommand):
    summary = "rename, merge or retire labels, as a new version"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    changes: str = option(
        MISSING, "a JSON object from each label to its new one, or to null", metavar="FILE"
    )
    saving: Saving
