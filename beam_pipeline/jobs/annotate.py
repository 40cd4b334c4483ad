"""Annotate a corpus into shards, and publish them."""

import hashlib
import json
import uuid
from contextlib import nullcontext
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import RunInference

from beam_pipeline.incremental import carry_over
from beam_pipeline.session import Session, session
from pipeline_options.commands.annotate import Annotate
from ssokse.errors import SsokseError
from ssokse.model.model import Model
from ssokse.options import Rule
from ssokse.progress import counted, log
from ssokse.store import versions
from ssokse.store.files import LOCK
from transforms.annotate import AnnotationHandler
from transforms.io.sources import Piece, split
from transforms.io.storage import FILES, absolute
from transforms.publish import Publication, is_whole, own_files, read_manifest
from transforms.read import MAX_ROWS, ReadDocuments
from transforms.write import Staging, WriteShards


def run(command: Annotate) -> dict[str, Any]:
    with session(command, model=command.model, output=command.output) as job:
        version, output = versions.current(absolute(command.model), FILES), absolute(command.output)
        reference, rows = _check(versions.load(version, FILES), command)
        if not FILES.exists(f"{output}/{LOCK}"):  # Leave no lock file in someone else's folder.
            own_files(output)
            read_manifest(output)
        with nullcontext() if command.dry_run else FILES.lock(output):
            publication, pieces = _plan(job, command, version, reference)
            result = {"output": output, "model": publication.model}
            if command.dry_run:
                files = sorted({file.path for piece in pieces for file in piece.files})
                size = sum(piece.size for piece in pieces)
                return result | {"dry_run": True, "to_score": files, "bytes": size}

            def build(pipeline: beam.Pipeline) -> None:
                handler = AnnotationHandler(version, command.rule, command.extras)
                (
                    pipeline
                    | "Read" >> ReadDocuments(pieces, command.layout, labelled=False, rows=rows)
                    | "Score" >> RunInference(handler)
                    | "Write" >> WriteShards(publication.staging)
                    | "Gather" >> beam.combiners.ToList()
                    | "Publish" >> beam.Map(publication.publish)
                )

            if pieces or not job.runner.waits:
                job.run("Annotating", build)
            else:
                publication.publish([])
            manifest = read_manifest(output)
    if not manifest or manifest["run"] != publication.run:
        if job.runner.waits:
            raise SsokseError(f"the job left no manifest in {output}; its workers must share it")
        return result | {"submitted": True}
    for warning in manifest["warnings"]:
        log.warning("Warning: %s", warning)
    summary = {name: manifest[name] for name in ("counts", "statistics", "warnings")}
    return result | summary | {"counters": job.runner.counters}


def describe(result: dict[str, Any]) -> str:
    if result.get("dry_run"):
        files = counted(len(result["to_score"]), "file")
        return f"Would score {files} of {result['bytes'] / 1e6:,.1f} MB."
    if result.get("submitted"):
        return f"Submitted the job. Its manifest is not yet in {result['output']}."
    counts = result["counts"]
    return (
        f"Annotated {counted(counts['annotated'], 'document')} in {result['seconds']} s "
        f"({result['statistics']['untagged_share']:.1%} got no label); "
        f"rejected {counts['rejected']:,}, skipped {counts['skipped']:,}.\n"
        f"The shards are listed in {result['output']}/manifest.json."
    )


def _check(model: Model, command: Annotate) -> tuple[dict[str, Any], int]:
    """Fail here what would fail on every worker. Returns what to expect, and rows a batch."""
    model.text_analyser()
    model.decisions.threshold_for(command.rule)
    reference = dict(model.training.reference)
    if command.rule != Rule():  # Other thresholds give other label counts, which is no drift.
        reference = {name: reference[name] for name in ("documents", "unknown_word_rate")}
    every_label = command.extras.all_scores or command.rule.threshold is not None
    width = len(model.labels) if every_label else command.rule.top_k or 1
    width += command.extras.embeddings * len(model.space.shrinkage)
    return reference, min(max(250_000 // width, 1), MAX_ROWS)


def _plan(
    job: Session, command: Annotate, version: versions.Version, reference: dict[str, Any]
) -> tuple[Publication, list[Piece]]:
    """What to publish, and the pieces that must be scored first."""
    output = absolute(command.output)
    previous, sizes = read_manifest(output), own_files(output)
    groups = command.layout, command.rule, command.extras
    # Only what differs from the defaults, so that a release can add an option without rescoring.
    changed = {
        k: v for each in groups for k, v in vars(each).items() if v != getattr(type(each), k)
    }
    shape = version.fingerprint, command.output_format, sorted(changed.items())
    recipe = hashlib.sha256(json.dumps(shape).encode()).hexdigest()[:16]
    staging = Staging(
        output, previous["generation"] + 1 if previous else 1, recipe, command.output_format
    )
    carried, files = list[int](), job.files
    if previous and command.incremental:
        carried, files = carry_over(previous, files, recipe, sizes, command)

    finished, pieces = [], []
    for piece in split(files, command.layout, int(command.shard_megabytes * 2**20)):
        name = staging.receipt(piece)
        shards = json.loads(FILES.read(f"{output}/{name}"))["shards"] if name in sizes else None
        if shards is not None and all(is_whole(shard, sizes) for shard in shards.values()):
            finished.append(name)
        else:
            pieces.append(piece)
    if finished:
        log.info("Reusing %s that an interrupted run finished", counted(len(finished), "shard"))
    publication = Publication(
        staging=staging,
        run=uuid.uuid4().hex,
        previous_run=previous["run"] if previous else None,
        carried=carried,
        finished=finished,
        expected=len(pieces),
        max_rejected=command.max_rejected,
        model={"path": version.folder, "fingerprint": version.fingerprint},
        reference=reference,
    )
    return publication, pieces
