"""The file that lists the labels, and may give each a name."""

import json

from ssokse.errors import DataError
from transforms.io.storage import FILES, absolute

_FORMS = (
    "a JSON object from each label to its name, a JSON list, or a .txt file with a label a line"
)


def read_label_names(path: str | None) -> dict[str, str]:
    """Each label's name. In a plain list, a label is its own."""
    if not path:
        return {}
    if path.lower().endswith((".csv", ".xlsx", ".parquet")):  # Its first row might be a header.
        raise DataError(f"{path} must be {_FORMS}")
    try:
        text = FILES.read(absolute(path)).decode("utf-8-sig")
        is_json = path.lower().endswith(".json") or text.lstrip().startswith(("{", "["))
        names = json.loads(text, parse_int=str, parse_float=str) if is_json else _lines(text)
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read the label names in {path}: {error}") from None
    if isinstance(names, list) and all(isinstance(label, str) for label in names):
        names = {label: label for label in names}
    if not (
        isinstance(names, dict) and all(key and isinstance(v, str) for key, v in names.items())
    ):
        raise DataError(f"{path} must be {_FORMS}")
    return names


def _lines(text: str) -> dict[str, str]:
    """A label a line, and after it a tab and its name if it has one."""
    rows = (line.strip().partition("\t") for line in text.splitlines() if line.strip())
    if not text.strip():
        raise ValueError("the file is empty")
    return {label.strip(): name.strip() or label.strip() for label, _, name in rows}


def read_label_changes(path: str) -> dict[str, str | None]:
    """What each label is to become, or None if it is to be retired."""
    try:
        text = FILES.read(absolute(path)).decode("utf-8-sig")
        pairs = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read the label changes in {path}: {error}") from None
    if not isinstance(pairs, tuple):
        raise DataError(f'{path} must be a JSON object, such as {{"old": "new", "retired": null}}')
    changes: dict[str, str | None] = {}
    for old, new in pairs:
        if not (new is None or (isinstance(new, str) and new and new == new.strip())):
            raise DataError(
                f"{path} makes {old!r} into {new!r}; give one label with no space around it, or "
                "null to retire it"
            )
        if changes.setdefault(old, new) != new:
            raise DataError(f"{path} changes {old!r} in two ways")
    return changes
