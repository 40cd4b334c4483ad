"""List the kept versions of a model, newest first."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from pipeline_options.commands.versions import Versions
from pipeline_options.runners.runner import Runner
from ssokse.errors import DataError
from ssokse.store import versions
from ssokse.store.pointer import CHECKSUMS, Kept, Pointer
from transforms.io.storage import FILES, absolute

_COLUMNS = ("fingerprint", "state", "date", "origin", "documents", "labelled", "labels")


def run(command: Versions) -> dict[str, Any]:
    Runner(command.beam)  # It checks Beam's flags, which say how to reach an object store.
    path = absolute(command.model)
    named = versions.named_by(path)
    folder = versions.current(path, FILES).folder if named else path
    pointer = versions.read_pointer(folder, FILES)
    listed = [each for each in pointer.kept if not named or each.fingerprint == named.fingerprint]
    rows = [_row(folder, pointer, each) for each in listed]
    return {"model": folder, "keep_versions": pointer.keep, "versions": rows}


def describe(result: dict[str, Any]) -> str:
    table = [[*_COLUMNS, "out-of-fold quality"]]
    for row in result["versions"]:
        quality = (row["held_out"] or {}).items()
        figures = ", ".join(f"{name.replace('_', ' ')} {_cell(value)}" for name, value in quality)
        table.append([*(_cell(row[name]) for name in _COLUMNS), row["problem"] or figures or "-"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def _row(folder: str, pointer: Pointer, kept: Kept) -> dict[str, Any]:
    version = versions.Version(folder, kept.fingerprint)
    row: dict[str, Any] = dict.fromkeys([*_COLUMNS, "held_out", "problem"]) | {
        "fingerprint": version.fingerprint,
        "current": version.fingerprint == pointer.version,
        "state": _state(version.fingerprint, pointer),
        "path": version.location,
    }
    try:
        model = versions.load(version, FILES, labelled=False)
    except DataError as error:  # The others are the way back from it, so they must still show.
        return row | {"problem": str(error)}
    saved = kept.saved or FILES.stat(version.path(CHECKSUMS)).modified
    return row | {
        "date": datetime.fromtimestamp(saved, UTC).isoformat(timespec="seconds"),
        "origin": model.training.origin,
        "documents": model.training.documents,
        "labelled": model.training.labelled,
        "labels": len(model.labels),
        "held_out": model.training.held_out and asdict(model.training.held_out),
    }


def _state(fingerprint: str, pointer: Pointer) -> str:
    if fingerprint == pointer.version:
        return "current"
    return "previous" if fingerprint in pointer.previous else "candidate"


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
