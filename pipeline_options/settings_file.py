"""The TOML file of `--settings`."""

import tomllib
from typing import Any

from pipeline_options.commands import COMMANDS
from pipeline_options.fields import Option, every_option, flag_of, options_of, suggestion
from ssokse.errors import UsageError


def read_settings(path: str, command: str) -> tuple[dict[str, Any], list[str]]:
    """The values of the command's options, and Beam's flags.

    The top level may hold any command's options. The command's own table wins over it.
    """
    try:
        with open(path, encoding="utf-8-sig") as file:
            top = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings in {path}: {error}") from None
    tables = {
        name: top.pop(name) for name in [*COMMANDS, "beam"] if isinstance(top.get(name), dict)
    }
    own = {option.name: option for option in options_of(COMMANDS[command])}
    shared = _values(top, every_option() | own, path)
    values = {name: value for name, value in shared.items() if name in own}
    values |= _values(tables.get(command, {}), own, path)
    return values, _beam_flags(tables.get("beam", {}))


def _values(table: dict[str, Any], known: dict[str, Option], path: str) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        option = known.get(key.replace("-", "_"))
        if not option:
            raise UsageError(f"{path}: unknown setting {key!r}{suggestion(flag_of(key))}")
        wanted = option.value_type
        allowed = (float, int) if wanted is float else (wanted,)
        items = value if option.repeats and isinstance(value, list) else [value]
        if not all(type(item) in allowed for item in items):  # isinstance takes true for an int.
            raise UsageError(f"{path}: {key} must be {wanted.__name__}, not {value!r}")
        values[option.name] = items if option.repeats else wanted(value)
    return values


def _beam_flags(table: dict[str, Any]) -> list[str]:
    flags = []
    for key, value in table.items():
        for item in value if isinstance(value, list) else [value]:
            if item is True:
                flags.append(f"--{key}")
            elif item is not False:
                flags.append(f"--{key}={item}")
    return flags
