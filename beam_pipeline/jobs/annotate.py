"""Annotate a corpus into shards, and publish them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import Any

import apache_beam as beam

from beam_pipeline.annotation import Annotation, Plan
from beam_pipeline.session import Session, session
from beam_pipeline.share import choose_threshold, kept_threshold
from pipeline_options.commands.annotate import Annotate
from ssokse.errors import GateError, SsokseError
from ssokse.progress import counted, log
from ssokse.store import versions
from ssokse.store.files import LOCK
from transforms.io.manifest import Only
from transforms.io.output import Output, read_manifest
from transforms.io.reading import check_fields
from transforms.io.storage import FILES, absolute
from transforms.publish import PublishShards, publish


def run(command: Annotate) -> dict[str, Any]:
    with session(command, model=command.model, output=command.output) as job:
        version, path = versions.current(absolute(command.model), FILES), absolute(command.output)
        model = versions.load_checked(version, FILES)
        annotation = Annotation(command, version, model, job.runner.is_local)
        # This reads only until it has seen each field that a flag names, and mostly none is named.
        found = (batch.found for batch in job.batches(labelled=False) if len(batch.documents))
        check_fields(found, command.layout, labelled=False)
        with _claimed(path, command.dry_run) as output:
            only = None if command.only is None else Only(command.only, command.share)
            if only:
                only = replace(only, threshold=kept_threshold(output, version.fingerprint, only))
            if only and only.share and only.threshold is None and not command.dry_run:
                threshold = choose_threshold(job, annotation, model, output, only.label, only.share)
                only = replace(only, threshold=threshold)
                plan = annotation.plan(Output.look(path), job.files, only)
            else:
                plan = annotation.plan(output, job.files, only)
                if finished := len(plan.publication.finished):
                    log.info(
                        "Reusing %s that an interrupted run finished", counted(finished, "shard")
                    )
            del model  # Workers load their own.

            result = {"output": path, "model": asdict(plan.publication.model)}
            if command.dry_run:
                files = sorted({file.path for piece in plan.pieces for file in piece.files})
                size = sum(piece.size for piece in plan.pieces)
                return result | {"dry_run": True, "to_score": files, "bytes": size}
            _score_and_publish(job, annotation, plan)
            return result | _outcome(job, plan)


def describe(result: dict[str, Any]) -> str:
    if result.get("dry_run"):
        files = counted(len(result["to_score"]), "file")
        return f"Would score {files} of {result['bytes'] / 1e6:,.1f} MB."
    if result.get("submitted"):
        return f"Submitted the job. Its manifest is not yet in {result['output']}."
    counts = result["counts"]
    lines = [
        f"Annotated {counted(counts['annotated'], 'document')} in {result['seconds']} s "
        f"({result['statistics']['untagged_share']:.1%} got no label); "
        f"rejected {counts['rejected']:,}, skipped {counts['skipped']:,}."
    ]
    if only := result.get("only"):
        cut = "" if only["threshold"] is None else f" at a threshold of {only['threshold']}"
        lines.append(
            f"The output holds the {counted(only['written'], 'document')} that got "
            f"{only['label']!r}{cut}, and leaves out {only['left_out']:,}."
        )
    return "\n".join([*lines, f"The shards are listed in {result['output']}/manifest.json."])


@contextmanager
def _claimed(path: str, dry_run: bool) -> Iterator[Output]:
    if FILES.can_lock(path) and not FILES.exists(f"{path}/{LOCK}"):
        Output.look(path)  # Leave no lock file in someone else's folder.
    with nullcontext() if dry_run else FILES.lock(path):
        output = Output.look(path)
        output.refuse_edits()
        yield output


def _score_and_publish(job: Session, annotation: Annotation, plan: Plan) -> None:
    def build(pipeline: beam.Pipeline) -> None:
        receipts = annotation.written(annotation.scored(pipeline, plan), plan)
        receipts | "Publish" >> PublishShards(plan.publication)

    try:
        if plan.pieces or not job.runner.waits:
            job.run("Annotating", build)
        else:
            publish([], plan.publication)
    except GateError:
        # Nobody will retry this run, so its staged shards would only pile up.
        output = Output.look(plan.publication.staging.output)
        output.sweep(output.manifest)
        raise


def _outcome(job: Session, plan: Plan) -> dict[str, Any]:
    path = plan.publication.staging.output
    manifest = read_manifest(path)
    if not manifest or manifest.run != plan.publication.run:
        if job.runner.waits:
            raise SsokseError(f"the job left no manifest in {path}; its workers must share it")
        return {"submitted": True}
    for warning in manifest.warnings:
        log.warning("Warning: %s", warning)
    return {
        "counts": asdict(manifest.counts),
        "only": manifest.only and asdict(manifest.only),
        "statistics": manifest.statistics,
        "warnings": manifest.warnings,
        "counters": job.runner.counters,
    }
