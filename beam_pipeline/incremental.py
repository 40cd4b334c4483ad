"""Which of the last run's shards still stand, so that the result equals a full run's."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

from pipeline_options.commands.annotate import Annotate
from ssokse.errors import DataError
from ssokse.layout import Layout
from ssokse.progress import log
from transforms.io.fields import partitions
from transforms.io.manifest import Manifest, ScoredPiece, Source
from transforms.io.output import Output
from transforms.io.recognition import SIGNED_BYTES, marks, signature, signature_of_start
from transforms.io.records import Batch
from transforms.io.sources import Piece, numeric_partitions, stem_of
from transforms.io.storage import File, in_parallel, is_local
from transforms.publish import Carried
from transforms.read import read_piece

_EMPTY_BYTES = 1 << 20  # No header is this long, so a larger file holds a record.
_SAME_MOMENT = 1e-5  # Seconds. Two ways of making a float from one time may differ by less.


def carry_over(
    output: Output, files: list[File], recipe: str, command: Annotate
) -> tuple[Carried, list[File]]:
    """What to keep of the last result, and the files left to score."""
    previous = output.manifest
    if previous is None:
        return Carried(), files
    before = _first_pieces(previous)
    emptied = _emptied(before, files, command.layout)
    _require_decision(emptied, "now hold no record", command)
    if not command.incremental:
        return Carried(), files

    now = {file.path: file for file in files}
    unchanged = {
        path for path, (source, _) in before.items() if path in now and _is_same(source, now[path])
    }
    arrived = [file for file in files if file.path not in unchanged]
    vanished = {path: before[path] for path in before.keys() - now.keys()}
    gone = _gone(vanished, files, arrived, command.layout)
    _require_decision(gone, "have gone", command)
    kept = gone | emptied if command.keep_missing else set()

    # A file's pieces stand or fall together, and so do the files that share a piece.
    retyped = _retyped(before.keys(), now.keys() | kept, command.layout)
    standing, stale = (unchanged | kept) - retyped, set[str]()
    for piece in previous.pieces:
        paths = {source.path for source in piece.files}
        whole = all(map(output.holds, piece.shards))
        if not (paths <= standing and whole and previous.recipe == recipe):
            stale |= paths
    if lost := kept & stale:
        if previous.recipe != recipe:
            cause = "the model or settings changed"
        elif min(lost) in retyped:
            cause = "a partition column that it keeps has changed between number and text"
        else:
            cause = "its shard has gone or also holds a file that has changed"
        raise DataError(
            f"{min(lost)} has gone and must be scored again, as {cause}; "
            "restore it, pass --drop-missing, or use another --output"
        )

    pieces = {n: each for n, each in enumerate(previous.pieces) if each.files[0].path not in stale}
    carried = Carried(
        places=list(pieces),
        gone=frozenset(n for n in pieces if all(file.path in kept for file in pieces[n].files)),
        versions={
            path: now[path].version
            for path in unchanged - stale
            if now[path].version != before[path][0].version
        },
    )
    return carried, [file for file in files if file.path not in before or file.path in stale]


_Known = dict[str, tuple[Source, ScoredPiece]]  # By its path, each file with its first piece.


def _first_pieces(manifest: Manifest) -> _Known:
    """Of the files of the last result. A first piece stands in for all of its file's records."""
    known: _Known = {}
    for piece in manifest.pieces:
        for source in piece.files:
            known.setdefault(source.path, (source, piece))
    return known


def _retyped(before: Collection[str], now: Collection[str], layout: Layout) -> set[str]:
    """The paths that were scored with a kept partition column whose type is now another."""
    changed = numeric_partitions(before) ^ numeric_partitions(now)
    if not layout.keep_all_fields:
        changed &= set(layout.keep_field)
    return {path for path in before if changed and not changed.isdisjoint(partitions(path))}


def _require_decision(paths: set[str], what: str, command: Annotate) -> None:
    """A missing mount or a failed export must not wipe results."""
    if paths and not (command.drop_missing or command.keep_missing):
        keep = "--keep-missing" if command.incremental else "--incremental --keep-missing"
        raise DataError(
            f"input files of the last run {what} ({len(paths):,} in all), such as {min(paths)}; "
            f"pass --drop-missing to drop their annotations or {keep} to keep them"
        )


def _is_same(source: Source, file: File) -> bool:
    if source.size != file.size or abs(source.modified - file.modified) > _SAME_MOMENT:
        return False
    if source.version in (None, file.version):
        return True
    # It has been replaced, or only had its permissions changed. A signature settles that for a
    # file so small that all of it is signed.
    return file.size <= 2 * SIGNED_BYTES and source.signature == signature(file)


def _emptied(before: _Known, files: Iterable[File], layout: Layout) -> set[str]:
    """Paths that held records, and now hold at most a header."""

    def could_be(file: File) -> bool:
        source, piece = before[file.path]
        had_records = piece.counts.read > 0 or piece.end not in (None, source.size)
        return had_records and file.size != source.size and file.size < _EMPTY_BYTES

    suspects = [file for file in files if file.path in before and could_be(file)]
    firsts = in_parallel(lambda file: _first_batch(file, layout) is None, suspects)
    return {file.path for file, empty in zip(suspects, firsts, strict=True) if empty}


def _gone(vanished: _Known, files: list[File], arrived: list[File], layout: Layout) -> set[str]:
    """The paths that have vanished, less those whose records are back under another path."""
    if not vanished:
        return set()
    targets = {os.path.realpath(file.path) for file in files if is_local(file.path)}
    sizes = {source.size for source, _ in vanished.values()}
    copies = Counter(signature(file) for file in arrived if file.size in sizes)
    namesakes = defaultdict(list)
    for file in arrived:
        namesakes[stem_of(file.path)].append(file)

    @cache
    def first_marks(file: File) -> set[int]:
        batch = _first_batch(file, layout)
        return set(marks(batch.documents, file)) if batch else set()

    gone = set()
    for path, (source, piece) in sorted(vanished.items()):
        if source.signature and copies[source.signature] > 0:
            copies[source.signature] -= 1
        elif not (is_local(path) and os.path.realpath(path) in targets):  # Reached by a link.
            moved = (
                file
                for file in namesakes[stem_of(path)]
                if _continues(source, piece, file, first_marks)
            )
            if successor := next(moved, None):
                log.info("%s has moved to %s and changed", path, successor.path)
            else:
                gone.add(path)
    return gone


def _continues(
    source: Source, piece: ScoredPiece, file: File, first_marks: Callable[[File], set[int]]
) -> bool:
    """Whether a namesake, in another folder or format, is a later state of the source."""
    if piece.marks:
        return 2 * sum(mark in first_marks(file) for mark in piece.marks) > len(piece.marks)
    # Without marks, as in format 1, only a file that has been appended to can be told.
    return file.size >= source.size and signature_of_start(file, source.size) == source.signature


def _first_batch(file: File, layout: Layout) -> Batch | None:
    batches = read_piece(Piece((file,)), layout, labelled=False)
    return next((batch for batch in batches if len(batch.documents) or batch.rejected), None)
