"""Which of the last run's shards still stand, so that the result equals a full run's."""

from collections import Counter

from pipeline_options.commands.annotate import Annotate
from ssokse.errors import DataError
from transforms.io.sources import signature
from transforms.io.storage import File
from transforms.publish import Manifest, is_whole


def carry_over(
    previous: Manifest, files: list[File], recipe: str, sizes: dict[str, int], command: Annotate
) -> tuple[list[int], list[File]]:
    """The places of the pieces to keep, and the files left to score."""
    pieces, now = previous["pieces"], {file.path: File(*file[:3]) for file in files}
    before = {f[0]: (File(*f[:3]), f[3]) for p in pieces if not p["start"] for f in p["files"]}
    gone = _gone(before, now)
    if gone and not (command.drop_missing or command.keep_missing):
        raise DataError(
            f"{len(gone):,} input files have gone since the last run, such as {min(gone)}; "
            "pass --drop-missing to drop their annotations or --keep-missing to keep them"
        )
    kept = gone if command.keep_missing else set()

    # A file's pieces stand or fall together, and so do the files that share a piece.
    stale = set()
    for piece in pieces:
        same = all(f[0] in kept or now.get(f[0]) == File(*f[:3]) for f in piece["files"])
        whole = all(is_whole(shard, sizes) for shard in piece["shards"].values())
        if not (same and whole and previous["recipe"] == recipe):
            stale |= {file[0] for file in piece["files"]}
    if lost := kept & stale:
        cause = (
            "its shard has changed"
            if previous["recipe"] == recipe
            else "the model or settings changed"
        )
        raise DataError(
            f"{min(lost)} has gone and must be scored again, as {cause}; "
            "restore it, pass --drop-missing, or use another --output"
        )
    carried = [place for place, piece in enumerate(pieces) if piece["files"][0][0] not in stale]
    return carried, [file for file in files if file.path not in before or file.path in stale]


def _gone(before: dict[str, tuple[File, str]], now: dict[str, File]) -> set[str]:
    """Paths that have vanished, less those whose content is back under another name."""
    vanished = {path: known for path, known in before.items() if path not in now}
    sizes = {file.size for file, _ in vanished.values()}
    fresh = (f for f in now.values() if f.path not in before or before[f.path][0] != f)
    arrived = Counter(signature(file) for file in fresh if file.size in sizes)
    gone = set()
    for path, (_, known) in vanished.items():
        arrived[known] -= 1
        if arrived[known] < 0:
            gone.add(path)
    return gone
