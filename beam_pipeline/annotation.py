"""Plan one run of `annotate`, and build its pipeline."""

import hashlib
import json
import uuid
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import RunInference

from beam_pipeline.incremental import carry_over
from pipeline_options.commands.annotate import Annotate
from pipeline_options.runners.local import thread_count
from ssokse.errors import UsageError
from ssokse.model.model import Model
from ssokse.options import Rule
from ssokse.store.versions import Version
from transforms.annotate import AnnotationHandler
from transforms.count_scores import FocusedHandler
from transforms.io.manifest import ModelUsed, Only
from transforms.io.output import Output
from transforms.io.sources import Piece, split
from transforms.io.staging import Staging
from transforms.io.storage import File, in_parallel
from transforms.io.writers import Shape
from transforms.publish import Gates, Publication
from transforms.read import MAX_ROWS, ReadDocuments
from transforms.write import WriteShards

_BATCH_VALUES = 250_000  # Scores in a batch's annotations, which bounds a worker's memory.
_SEARCH_EFFORT = 32  # A shortlist takes at least so many times the work of scoring a few labels.
_SEARCHED_ROWS = 1024  # In a batch, so that threads can share even a small input.


@dataclass(frozen=True)
class Plan:
    publication: Publication
    pieces: list[Piece]  # Those that must be scored first.


class Annotation:
    """A command and the model version that it has pinned."""

    def __init__(self, command: Annotate, version: Version, model: Model, local: bool) -> None:
        self.command, self.version, self.local = command, version, local
        # Fail here what would fail on every worker.
        model.text_analyser()
        model.decisions.threshold_for(command.rule)
        if command.only is not None and command.only not in model.labels:
            raise UsageError(
                f"--only {command.only!r} is not one of the model's labels; "
                "`ssokse inspect --model` lists them"
            )
        self.reference = self._reference(model)
        self.rows = self._rows_in_a_batch(model)
        self.effort = _SEARCH_EFFORT if model.ranker else 1

    def plan(self, output: Output, files: list[File], only: Only | None) -> Plan:
        command, recipe = self.command, self._recipe(only)
        staging = Staging(
            output.folder.path,
            output.generation + 1,
            recipe,
            command.output_format,
            Shape(command.layout, command.flat),
            command.only,
        )
        carried, files = carry_over(output, files, recipe, command)
        # The annotations of a file that has gone can be kept only while their whole shard stands.
        piece_bytes = int(command.shard_megabytes * 2**20)
        last = output.manifest.pieces if output.manifest else []
        standing = [source.path for place in carried.places for source in last[place].files]
        pieces = split(files, command.layout, piece_bytes, command.keep_missing, beside=standing)
        names = [staging.receipt(piece) for piece in pieces]
        receipts = in_parallel(output.finished_receipt, set(names) & output.contents.keys())
        finished = {staging.receipt_named(each.name) for each in receipts if each}
        publication = Publication(
            staging=staging,
            run=uuid.uuid4().hex,
            previous_run=output.manifest.run if output.manifest else None,
            carried=carried,
            finished=sorted(finished),
            expected=len(pieces) - len(finished),
            gates=Gates(command.max_rejected, command.drop_missing, command.fail_on_drift),
            model=ModelUsed(self.version.folder, self.version.fingerprint),
            reference=self.reference,
            only=only,
        )
        named = zip(pieces, names, strict=True)
        return Plan(publication, [piece for piece, name in named if name not in finished])

    def scored(self, pipeline: beam.Pipeline, plan: Plan) -> beam.PCollection:
        command, only = self.command, plan.publication.only
        sizes = [piece.unpacked_size for piece in plan.pieces]
        threads = thread_count(sizes, self.effort) if self.local else 1
        handler = AnnotationHandler(self.version, command.rule, command.extras, threads)
        if only and only.threshold is not None:
            handler = FocusedHandler(
                self.version, command.extras, only.label, only.threshold, threads
            )
        read = ReadDocuments(plan.pieces, command.layout, False, self.rows, ahead=threads > 1)
        return pipeline | "Read" >> read | "Score" >> RunInference(handler)

    def written(self, scored: beam.PCollection, plan: Plan) -> beam.PCollection:
        return scored | "Write" >> WriteShards(plan.publication.staging)

    def _recipe(self, only: Only | None) -> str:
        """A digest of everything that shapes a shard."""
        command = self.command
        # Only what differs from the defaults, so that a release can add an option without
        # scoring everything again.
        changed = {
            name: value
            for group in (command.layout, command.rule, command.extras)
            for name, value in vars(group).items()
            if value != getattr(type(group), name)
        }
        if command.layout.keep_field and command.output_format == "parquet":
            changed["typed"] = True  # Shards of format 1 have kept fields as text.
        if command.flat:
            changed["flat"] = True
        if only:
            changed["only"] = only.label, only.threshold
        shape = self.version.fingerprint, command.output_format, sorted(changed.items())
        return hashlib.sha256(json.dumps(shape).encode()).hexdigest()[:16]

    def _reference(self, model: Model) -> dict[str, Any]:
        """What this run's statistics would be on the training corpus."""
        reference: dict[str, Any] = dict(model.training.reference)
        if self.command.rule != Rule() or self.command.share:
            # Other thresholds give other label counts, which is no drift.
            reference.pop("untagged_share", None)
            reference.pop("label_frequencies", None)
        if self.command.rule.tag_unfamiliar:
            reference.pop("unfamiliar_share", None)
        return reference

    def _rows_in_a_batch(self, model: Model) -> int:
        rule, extras = self.command.rule, self.command.extras
        if extras.all_scores:
            values = len(model.labels)
        elif rule.threshold is not None:
            values = model.places
        else:
            values = rule.top_k or 1
        if extras.embeddings:
            values += model.space.rank
        return min(max(_BATCH_VALUES // values, 1), _SEARCHED_ROWS if model.ranker else MAX_ROWS)
