"""Flags and a settings file into one frozen command."""

from collections.abc import Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from pipeline_options.commands import COMMANDS
from pipeline_options.commands.base import AnyCommand
from pipeline_options.fields import flag_of
from pipeline_options.parser import make_parser
from pipeline_options.settings_file import read_settings
from ssokse.errors import UsageError
from ssokse.settings import Settings


def parse(argv: Sequence[str]) -> AnyCommand:
    """A flag wins over the settings file. Flags that are not ours are kept for Beam."""
    found, beam = make_parser().parse_known_args(argv)
    given, kind = vars(found), COMMANDS[found.command]
    if path := given.get("settings"):
        in_file, beam_in_file = read_settings(path, found.command)
        given, beam = in_file | given, beam_in_file + beam
    groups: dict[str, Any] = {}
    for field in fields(kind):
        if field.type is Settings:
            groups[field.name] = Settings.of(given.get("preset", "default"), given)
        elif isinstance(field.type, type) and is_dataclass(field.type):
            groups[field.name] = field.type(**_arguments(field.type, given))
        elif field.default is MISSING and field.name not in given:
            raise UsageError(f"{found.command} needs {flag_of(field.name)}")
    return kind(**_arguments(kind, given), **groups, beam=tuple(beam))


def _arguments(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    """Those of `given` that are options of the dataclass `kind`, with lists frozen."""
    names = [field.name for field in fields(kind) if field.metadata and field.name in given]
    values = {name: given[name] for name in names}
    return {name: tuple(each) if isinstance(each, list) else each for name, each in values.items()}
