"""The file that gives each label a name."""

import json

from ssokse.errors import DataError
from transforms.io.storage import FILES, absolute


def read_label_names(path: str | None) -> dict[str, str]:
    if not path:
        return {}
    try:
        names = json.loads(FILES.read(absolute(path)).decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read the label names in {path}: {error}") from None
    if not (
        isinstance(names, dict) and all(key and isinstance(v, str) for key, v in names.items())
    ):
        raise DataError(f"{path} must be a JSON object from each label to its name, as text")
    return names
