"""The parser of the command line, and the layout of `--help`."""

import argparse
from dataclasses import MISSING
from typing import Any, NoReturn

from pipeline_options.commands import COMMANDS
from pipeline_options.commands.base import AnyCommand
from pipeline_options.fields import Option, flag_of, options_of
from ssokse import __version__
from ssokse.errors import UsageError

# After a command's required flags, `--help` shows these, in this order.
_EVERYDAY = (
    *("input", "model", "label_names", "language", "teacher", "text_field", "label_field"),
    *("id_field", "keep_field", "output_format", "incremental", "only", "against", "report"),
)
_EVERYDAY_TITLE, _OTHER_TITLE, _GENERAL_TITLE = "everyday flags", "more flags", "every command"
_GROUP_TITLES = {
    "rule": "choosing labels",
    "extras": "more in each annotation",
    "layout": "reading the input",
    "method": "the method",
}
_GENERAL = ("json", "quiet", "verbose")

# Commands share one group of flags for reading, and accept it whole so that a script can pass the
# same flags to each. Their help leaves out those that make no difference to them.
_FOR_READING_LABELS = (
    *("label_field", "not_label_field", "label_separator", "label_columns", "null_labels"),
    *("empty_labels", "conflicts", "trust_annotations"),
)
_FOR_KEEPING_FIELDS = ("keep_field", "keep_all_fields", "keep_prefix")
_UNUSED = {
    "annotate": _FOR_READING_LABELS,
    "calibrate": _FOR_KEEPING_FIELDS,
    "evaluate": _FOR_KEEPING_FIELDS,
    "inspect": (*_FOR_KEEPING_FIELDS, "max_rejected"),
    "prepare": _FOR_KEEPING_FIELDS,
    "train": _FOR_KEEPING_FIELDS,
    "tune": (*_FOR_KEEPING_FIELDS, "folds"),
    "update": _FOR_KEEPING_FIELDS,
}
_RUN_PIPELINES = ("annotate", "prepare", "select", "train", "tune", "update")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


class _Formatter(argparse.HelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        several = action.nargs == "+" and not isinstance(action, _OneLabelField)
        return f"{action.metavar}..." if several else str(action.metavar)


class _OneLabelField(argparse.Action):
    """argparse would keep the last of several fields, and the others' labels would be lost."""

    def __call__(self, parser: Any, found: Any, fields: Any, flag: str | None = None) -> None:
        if len({*fields, getattr(found, self.dest, fields[0])}) > 1:
            parser.error(
                f"{flag} takes one field; for a 0/1 column for each label, use --label-columns"
            )
        setattr(found, self.dest, fields[0])


def make_parser() -> argparse.ArgumentParser:
    """It returns only the flags that were given, so that a settings file can fill the rest."""
    about = "Tag large text corpora with many labels, learning from few labelled documents."
    parser = _Parser("ssokse", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ssokse {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        options = sorted(options_of(kind), key=_place)
        command = commands.add_parser(
            name,
            help=kind.summary,
            description=_sentence(kind),
            usage=_usage(options),
            epilog=_epilog(name),
            formatter_class=_Formatter,
            add_help=False,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        _add_flags(command, options, _UNUSED.get(name, ()))
    return parser


def _add_flags(
    command: argparse.ArgumentParser, options: list[Option], unused: tuple[str, ...]
) -> None:
    titles = _EVERYDAY_TITLE, _OTHER_TITLE, *_GROUP_TITLES.values(), _GENERAL_TITLE
    sections = {title: command.add_argument_group(title) for title in titles}
    for option in options:
        text = argparse.SUPPRESS if option.name in unused else _help(option)
        sections[_title(option)].add_argument(flag_of(option.name), help=text, **_parsing(option))
    general = sections[_GENERAL_TITLE]
    general.add_argument("--settings", metavar="FILE", help="TOML file of these settings")
    general.add_argument("-h", "--help", action="help", help="show this help")


def _place(option: Option) -> tuple[bool, int]:
    needed = option.required or option.name == "input"
    rank = _EVERYDAY.index(option.name) if option.name in _EVERYDAY else len(_EVERYDAY)
    return not needed, rank


def _title(option: Option) -> str:
    if option.required or option.name in _EVERYDAY:
        return _EVERYDAY_TITLE
    if option.name in _GENERAL:
        return _GENERAL_TITLE
    return _GROUP_TITLES.get(option.group or "", _OTHER_TITLE)


def _sentence(kind: type[AnyCommand]) -> str:
    return f"{kind.summary[0].upper()}{kind.summary[1:]}."


def _usage(options: list[Option]) -> str:
    words = ["%(prog)s"]
    for option in options:
        if option.name == "input":
            words.append("--input PATH...")
        elif option.required:
            words.append(f"{flag_of(option.name)} {_placeholder(option)}")
    return " ".join([*words, "[flags]"])


def _epilog(command: str) -> str | None:
    if command in _RUN_PIPELINES:
        return "Beam's own flags, such as --runner, pass through."
    return None


def _help(option: Option) -> str:
    text, default = str(option.field.metadata["help"]), option.field.default
    if choices := option.field.metadata.get("choices"):
        text += f": {', '.join(choices)}"
    if option.value_type is not bool and default not in (MISSING, None, ()):
        text += f" (default: {' '.join(default) if option.repeats else default})"
    return text.replace("%", "%%")  # argparse would take it for a format.


def _parsing(option: Option) -> dict[str, Any]:
    if option.value_type is bool:
        return {"action": argparse.BooleanOptionalAction}
    parsing = {"type": option.value_type, "metavar": _placeholder(option)}
    if option.repeats:
        parsing |= {"nargs": "+", "action": "extend"}
    elif option.name == "label_field":
        parsing |= {"nargs": "+", "action": _OneLabelField}
    return parsing


def _placeholder(option: Option) -> str:
    by_type = {int: "N", float: "X"}.get(option.value_type, "NAME")
    return str(option.field.metadata.get("metavar", by_type))
