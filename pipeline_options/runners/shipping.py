"""Packs the running code into a wheel, for workers that do not have it installed.

Beam's `--setup_file` needs a source tree and a build. Zipping what was imported needs neither, so
it works alike from a checkout and from an installed copy.
"""

import base64
import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ssokse.errors import UsageError

_NAME = "ssokse"
_PACKAGES = ("ssokse", "transforms", "pipeline_options", "beam_pipeline")
_WHEEL = "Wheel-Version: 1.0\nGenerator: ssokse\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel(folder: Path) -> Path:
    """Write the wheel into `folder` and return its path."""
    try:
        installed = metadata.distribution(_NAME)
    except metadata.PackageNotFoundError:
        raise UsageError(
            "ssokse must be installed to be sent to workers: run `pip install .` in its checkout"
        ) from None
    stem = f"{_NAME}-{installed.version}"
    files = dict(_sources())
    files[f"{stem}.dist-info/METADATA"] = _metadata(installed).encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()

    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            # A bare ZipInfo has a fixed date, so the same code gives the same bytes.
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return path


def _sources() -> Iterator[tuple[str, bytes]]:
    # Found beside this package, not by name: other code is also called `transforms`.
    root = Path(__file__).parents[2]
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*")):
            name = path.relative_to(root)
            hidden = any(part == "__pycache__" or part.startswith(".") for part in name.parts)
            if path.is_file() and not hidden:
                yield name.as_posix(), path.read_bytes()


def _metadata(installed: metadata.Distribution) -> str:
    lines = ["Metadata-Version: 2.1", f"Name: {_NAME}", f"Version: {installed.version}"]
    for requirement in map(Requirement, installed.requires or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        # Workers get the versions used here: another stemmer would give other terms.
        with suppress(metadata.PackageNotFoundError):
            version = Version(metadata.version(requirement.name))
            requirement.specifier = SpecifierSet(f"=={version.public}")
        lines.append(f"Requires-Dist: {requirement}")
    return "\n".join(lines) + "\n"


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
