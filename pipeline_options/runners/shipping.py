"""Packs the running code into a wheel, for workers that do not have it installed.

Beam's `--setup_file` needs a source tree and a build. Zipping what was imported needs neither, so
it works alike from a checkout and from an installed copy.
"""

from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from wheel.wheelfile import WheelFile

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
    path = folder / f"{stem}-py3-none-any.whl"
    fields = ["Metadata-Version: 2.1", f"Name: {_NAME}", f"Version: {installed.version}"]
    fields += [f"Requires-Dist: {each}" for each in _worker_requirements(installed)]
    with WheelFile(path, "w") as wheel:
        for name, data in _sources():
            wheel.writestr(name, data)
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", _WHEEL)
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


def _worker_requirements(installed: metadata.Distribution) -> Iterator[str]:
    """What is installed here, at the same versions: another stemmer would give other terms.

    Workers never train, so they go without the extra `train`, which is TensorFlow. They do embed
    documents, so they get the extra `teacher` if this machine has it.
    """
    requirements = list(map(Requirement, installed.requires or ()))
    for_training = {
        each.name for each in requirements if _applies(each, "train") and not _applies(each, "")
    }
    for each in requirements:
        if _applies(each, "teacher") and each.name not in for_training:
            with suppress(metadata.PackageNotFoundError):
                version = Version(metadata.version(each.name))
                each.specifier, each.marker = SpecifierSet(f"=={version.public}"), None
                yield str(each)


def _applies(requirement: Requirement, extra: str) -> bool:
    return not requirement.marker or requirement.marker.evaluate({"extra": extra})
