"""Flags and a TOML file into one frozen command."""

import argparse
import difflib
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any, NoReturn, get_args, get_origin

from pipeline_options.commands import COMMANDS
from pipeline_options.commands.base import AnyCommand
from pipeline_options.commands.learn import Prepare
from ssokse import __version__
from ssokse.errors import UsageError
from ssokse.settings import PREPARING, Settings

_GROUPS = {
    "layout": "reading the input",
    "method": "the method",
    "rule": "choosing labels",
    "extras": "more in each annotation",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def parse(argv: Sequence[str]) -> AnyCommand:
    """A flag wins over its command's table in the file, and that over the file's top level."""
    found, beam = _parser().parse_known_args(argv)
    given, kind = vars(found), COMMANDS[found.command]
    if path := given.get("settings"):
        filed, filed_beam = _read_file(path, found.command)
        given, beam = filed | given, filed_beam + beam
    values: dict[str, Any] = {"beam": tuple(beam)}
    for each in fields(kind):
        if each.type is Settings:
            values[each.name] = Settings.of(given.get("preset", "default"), given)
        elif isinstance(each.type, type) and is_dataclass(each.type):
            values[each.name] = each.type(**_picked(each.type, given))
        elif each.default is MISSING and each.name not in given:
            raise UsageError(f"{found.command} needs {_flag(each.name)}")
    return kind(**_picked(kind, given) | values)


def suggestion(flag: str) -> str:
    """For an unknown flag, the nearest of ours."""
    known = {_flag(each.name) for kind in COMMANDS.values() for _, each in _options(kind)}
    near = difflib.get_close_matches(flag, known - {flag}, 1)
    return f"; did you mean {near[0]}?" if near and flag not in known else ""


def _parser() -> _Parser:
    about = "Tag large text corpora with many labels, learning from few labelled documents."
    parser = _Parser("ssokse", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ssokse {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=kind.summary,
            description=kind.summary.capitalize() + ".",
            usage=" ".join(["%(prog)s", *_usage(kind), "[options]"]),
            epilog="Beam's own flags, such as --runner, pass through.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        groups = {group: command.add_argument_group(title) for group, title in _GROUPS.items()}
        for group, each in _options(kind):
            groups.get(group, command).add_argument(_flag(each.name), **_argument(each))
        command.add_argument("--settings", metavar="FILE", help="TOML file of these settings")
    return parser


def _options(kind: type[AnyCommand]) -> Iterator[tuple[str, Field[Any]]]:
    """Each option beside the name of its group, with the required ones first."""
    for each in sorted(
        fields(kind),
        key=lambda f: ("metavar" not in f.metadata, f.name in ("json", "quiet", "verbose")),
    ):
        if is_dataclass(each.type):
            for inner in fields(each.type):
                if (kind, each.type) != (Prepare, Settings) or inner.name in PREPARING:
                    yield each.name, inner
        elif each.metadata:
            yield "", each


def _usage(kind: type[AnyCommand]) -> Iterator[str]:
    for _, each in _options(kind):
        if each.default is MISSING or each.name == "input":
            more = "..." * (each.name == "input")
            yield f"{_flag(each.name)} {each.metadata.get('metavar', 'N')}{more}"


def _argument(each: Field[Any]) -> dict[str, Any]:
    text, choices = each.metadata["help"], each.metadata.get("choices")
    if each.type is bool:
        return {"action": argparse.BooleanOptionalAction, "help": text}
    text += f": {', '.join(choices)}" if choices else ""
    if each.default not in (MISSING, None, ()):
        text += (
            f" (default: {each.default[0] if isinstance(each.default, tuple) else each.default})"
        )
    kind = _item_type(each)
    many = {"nargs": "+", "action": "extend"} if get_origin(each.type) is tuple else {}
    metavar = each.metadata.get("metavar", {int: "N", float: "X", str: "NAME"}[kind])
    return {"type": kind, "help": text, "metavar": metavar, **many}


def _item_type(each: Field[Any]) -> Any:
    return (get_args(each.type) or [each.type])[0]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _picked(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    values = {f.name: given[f.name] for f in fields(kind) if f.metadata and f.name in given}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}


def _read_file(path: str, command: str) -> tuple[dict[str, Any], list[str]]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            top = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings in {path}: {error}") from None
    tables = {
        name: top.pop(name) for name in [*COMMANDS, "beam"] if isinstance(top.get(name), dict)
    }
    options = {name: {f.name: f for _, f in _options(kind)} for name, kind in COMMANDS.items()}
    anywhere = {name: each for table in options.values() for name, each in table.items()}
    values = {}
    for table, known in (top, anywhere), (tables.get(command, {}), options[command]):
        for key, value in table.items():
            if not (each := known.get(key.replace("-", "_"))):
                raise UsageError(f"{path}: unknown setting {key!r}{suggestion(_flag(key))}")
            kind, many = _item_type(each), get_origin(each.type) is tuple
            items = value if many and isinstance(value, list) else [value]
            if not all(type(item) is kind or (kind, type(item)) == (float, int) for item in items):
                raise UsageError(f"{path}: {key} must be {kind.__name__}, not {value!r}")
            if each.name in options[command]:
                values[each.name] = items if many else kind(value)
    beam = [
        f"--{key}" if item is True else f"--{key}={item}"
        for key, value in tables.get("beam", {}).items()
        for item in (value if isinstance(value, list) else [value])
        if item is not False
    ]
    return values, beam
