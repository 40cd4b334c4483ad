"""Gather a run's receipts into a manifest, and make that the output folder's result."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam

from ssokse.errors import DataError, GateError, SsokseError
from ssokse.inference.drift import compare
from ssokse.inference.scoring import STATUSES
from ssokse.inference.share import is_near
from transforms.io.manifest import (
    Kind,
    Manifest,
    ModelUsed,
    Only,
    Receipt,
    RunCounts,
    ScoredPiece,
    paths_of,
)
from transforms.io.output import Output, overtaken
from transforms.io.staging import Staging, added_up, whole_pieces
from transforms.io.storage import in_parallel
from transforms.survey import check_rejected


@dataclass(frozen=True)
class Carried:
    """What still stands of the last result, as places in its manifest's `pieces`."""

    places: list[int] = field(default_factory=list)
    gone: frozenset[int] = frozenset()  # Those among them whose input is no longer there.
    versions: dict[str, str] = field(default_factory=dict)  # New ones of unchanged files, by path.


@dataclass(frozen=True)
class Gates:
    """What a result must pass to be published."""

    max_rejected: float
    may_be_empty: bool  # Whether a result with no record may replace one that has some.
    fail_on_drift: bool


@dataclass(frozen=True)
class Publication:
    """All that the last step needs to know, besides the receipts of this run's workers."""

    staging: Staging
    run: str
    previous_run: str | None
    carried: Carried
    finished: list[str]  # Receipts that an interrupted run left.
    expected: int  # Pieces that this run's workers owe.
    gates: Gates
    model: ModelUsed
    reference: dict[str, Any]  # The statistics of the training corpus.
    only: Only | None


class PublishShards(beam.PTransform):  # type: ignore[misc]
    """The last step of the pipeline, so that a job needs no driver to finish."""

    def __init__(self, publication: Publication) -> None:
        super().__init__()
        self.publication = publication

    def expand(self, receipts: beam.PCollection) -> beam.PCollection:
        return receipts | beam.combiners.ToList() | beam.Map(publish, self.publication)


def publish(receipts: Iterable[Receipt], publication: Publication) -> None:
    """Safe to repeat, as a runner may."""
    output = Output.look(publication.staging.output)
    previous = output.manifest
    if previous and previous.run == publication.run:
        # The next run may have begun, and its files are not ours to sweep.
        later = f"/part-{previous.generation + 1:05d}-"
        ours = {name: file for name, file in output.contents.items() if later not in name}
        replace(output, contents=ours).publish(previous)
        return
    if (previous and previous.run) != publication.previous_run:
        raise overtaken(publication.staging.output)

    fresh = whole_pieces(receipts)
    if len(fresh) != publication.expected:
        raise SsokseError(f"the runner finished {len(fresh)} pieces of {publication.expected}")
    for receipt in in_parallel(output.finished_receipt, publication.finished):
        if receipt is None:
            raise SsokseError(f"a shard in {output.folder.path} has gone; run the job again")
        fresh.append(receipt)
    manifest = _manifest(publication, fresh, previous)
    output.refuse_edits()
    output.publish(manifest)


def _manifest(
    publication: Publication, fresh: list[Receipt], previous: Manifest | None
) -> Manifest:
    carried = _carried_pieces(publication.carried, previous)
    scored = [receipt.piece for receipt in fresh]
    annotated = sum(piece.counts.annotated for piece in scored)
    rejected = sum(piece.counts.rejected for piece in scored)
    skipped = sum(piece.counts.read for piece in carried.values())
    pieces = sorted([*scored, *carried.values()], key=_position)
    statistics = _statistics(fresh, annotated)
    only = _only(publication.only, pieces)
    manifest = Manifest(
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        model=publication.model,
        counts=RunCounts(annotated + rejected + skipped, annotated, rejected, skipped),
        only=only,
        annotations=paths_of(pieces, Kind.ANNOTATIONS),
        rejected=paths_of(pieces, Kind.REJECTED),
        statistics=statistics,
        warnings=compare(statistics, publication.reference),
        run=publication.run,
        generation=publication.staging.generation,
        recipe=publication.staging.recipe,
        pieces=pieces,
    )
    # A full run would read the pieces that were carried too, but not those whose input has gone.
    present = [piece for place, piece in carried.items() if place not in publication.carried.gone]
    _check_rejected(sorted(scored + present, key=_position), publication.gates.max_rejected)
    _check_gates(manifest, previous, publication.gates)
    return replace(manifest, warnings=manifest.warnings + _share_warnings(only))


def _carried_pieces(carried: Carried, previous: Manifest | None) -> dict[int, ScoredPiece]:
    pieces = {}
    for place in carried.places:
        assert previous
        piece = previous.pieces[place]
        files = [f._replace(version=carried.versions.get(f.path, f.version)) for f in piece.files]
        pieces[place] = replace(piece, files=files)
    return pieces


def _only(only: Only | None, pieces: list[ScoredPiece]) -> Only | None:
    left_out = sum(piece.counts.left_out for piece in pieces)
    written = sum(piece.counts.annotated for piece in pieces) - left_out
    return only and replace(only, written=written, left_out=left_out)


def _share_warnings(only: Only | None) -> list[str]:
    """Tied scores, or a threshold that was kept for other documents, may miss the share."""
    if not (only and only.share and only.written + only.left_out):
        return []
    found = only.written / (only.written + only.left_out)
    if is_near(found, only.share):
        return []
    return [f"the threshold {only.threshold} keeps {found:.2%} of documents, not {only.share:.2%}"]


def _statistics(receipts: list[Receipt], documents: int) -> dict[str, Any]:
    statuses = added_up(receipt.statuses for receipt in receipts)
    labels = added_up(receipt.labels for receipt in receipts)
    words = sum(receipt.words for receipt in receipts)
    unknown_words = sum(receipt.unknown_words for receipt in receipts)
    return {
        "documents": documents,
        "statuses": {status: statuses.get(status, 0) for status in STATUSES.to_pylist()},
        "unknown_word_rate": unknown_words / max(words, 1),
        "untagged_share": (documents - statuses.get("ok", 0)) / max(documents, 1),
        "unfamiliar_share": statuses.get("unfamiliar", 0) / max(documents, 1),
        "label_frequencies": {label: count / documents for label, count in sorted(labels.items())},
    }


def _check_rejected(pieces: list[ScoredPiece], limit: float) -> None:
    spoilt = [piece for piece in pieces if piece.counts.rejected]
    if spoilt:
        check_rejected(
            sum(piece.counts.rejected for piece in spoilt),
            sum(piece.counts.read for piece in pieces),
            limit,
            spoilt[0].first_rejection or f"in {spoilt[0].files[0].path}",  # Format 1 lacks it.
        )


def _check_gates(manifest: Manifest, previous: Manifest | None, gates: Gates) -> None:
    if previous and previous.counts.read and not (manifest.counts.read or gates.may_be_empty):
        raise DataError(
            "the input holds no record, so the last result stands; "
            "pass --drop-missing to replace it with an empty one"
        )
    if manifest.warnings and gates.fail_on_drift:
        signs = "; ".join(manifest.warnings)
        raise GateError(f"the input has drifted, so nothing was published: {signs}")


def _position(piece: ScoredPiece) -> tuple[str, int]:
    return piece.files[0].path, piece.start
