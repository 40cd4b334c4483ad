"""A command's options, which are the fields of its dataclass and of the groups inside it."""

import difflib
from collections.abc import Iterator
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from typing import Any, get_args, get_origin

from pipeline_options.commands import COMMANDS
from pipeline_options.commands.base import AnyCommand
from pipeline_options.commands.learn import Prepare
from ssokse.settings import PREPARING, TEACHING, Settings


@dataclass(frozen=True)
class Option:
    """One flag, which is also one key of a settings file."""

    field: Field[Any]
    group: str | None  # The command's field that holds it, such as `layout`.

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def required(self) -> bool:
        return self.field.default is MISSING

    @property
    def repeats(self) -> bool:
        return get_origin(self.field.type) is tuple

    @property
    def value_type(self) -> Any:
        """The type of one value: `int` for `int | None`, and `str` for `tuple[str, ...]`."""
        inner = get_args(self.field.type)
        return inner[0] if inner else self.field.type


def options_of(command: type[AnyCommand]) -> Iterator[Option]:
    """Groups that share a name, as the layout and the method share `html`, share its flag."""
    return iter({option.name: option for option in _options(command)}.values())


def _options(command: type[AnyCommand]) -> Iterator[Option]:
    for field in fields(command):
        if is_dataclass(field.type):
            for inner in fields(field.type):
                is_for_training = field.type is Settings and inner.name not in PREPARING + TEACHING
                if inner.metadata and not (command is Prepare and is_for_training):
                    yield Option(inner, field.name)
        elif field.metadata:
            yield Option(field, None)


def every_option() -> dict[str, Option]:
    return {option.name: option for kind in COMMANDS.values() for option in options_of(kind)}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(flag: str) -> str:
    """The end of the message about an unknown flag, which names the nearest of ours."""
    known = set(map(flag_of, every_option()))
    nearest = difflib.get_close_matches(flag, known, n=1)
    if flag in known or not nearest:  # Another command's flag is not misspelt.
        return ""
    return f"; did you mean {nearest[0]}?"
