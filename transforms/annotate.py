"""Annotate documents inside any Beam pipeline."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike, fspath
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.typehints.decorators import IOTypeHints

from ssokse.errors import DataError, in_python_terms
from ssokse.inference.scoring import Annotated, Scorer
from ssokse.layout import Layout
from ssokse.options import Extras, Rule
from ssokse.store import versions
from transforms.io.columns import from_table
from transforms.io.fields import as_mapping, value_of
from transforms.io.parser import Parser
from transforms.io.reading import without_markup
from transforms.io.records import Batch, kept_columns
from transforms.io.storage import FILES, absolute
from transforms.io.writers import renamed

BATCH = 2048  # Records scored together.


@dataclass
class Scored:
    batch: Batch
    annotated: Annotated

    def table(self) -> pa.RecordBatch:
        return self.annotated.table.add_column(0, "id", self.batch.documents["id"])


class AnnotationHandler(ModelHandler[Any, Any, Scorer]):  # type: ignore[misc]
    """For `RunInference`: each Arrow batch with `id` and `text` gives a batch of annotations.

    It pins the version that the model folder points to when it is made. With `threads`, it scores
    that many batches at once.
    """

    def __init__(
        self,
        model: str | PathLike[str] | versions.Version,
        rule: Rule = Rule(),
        extras: Extras = Extras(),
        threads: int = 1,
    ) -> None:
        super().__init__(min_batch_size=threads, max_batch_size=threads)  # Of Arrow batches.
        if not isinstance(model, versions.Version):
            model = versions.current(absolute(fspath(model)), FILES)
        self.version, self.rule, self.extras = model, rule, extras

    def load_model(self) -> Scorer:
        return Scorer(versions.load(self.version, FILES, labelled=False))

    def run_inference(
        self, batch: Sequence[Any], model: Scorer, inference_args: dict[str, Any] | None = None
    ) -> Iterator[Any]:
        def score(element: Any) -> Scored:
            ours = element if isinstance(element, Batch) else Batch(element)
            texts = ours.documents["text"].fill_null("")
            return Scored(ours, model.annotate(texts, self.rule, self.extras))

        with ThreadPoolExecutor(len(batch)) as pool:  # It starts no thread for a lone element.
            others = pool.map(score, batch[1:])
            for element, scored in zip(batch, chain([score(batch[0])], others), strict=True):
                Metrics.counter("ssokse", "annotated").inc(len(scored.batch.documents))
                yield scored if scored.batch is element else scored.table()

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        # Beam's own way is to pickle the batch.
        return sum(getattr(each, "documents", each).get_total_buffer_size() for each in batch)


class AnnotateResult(NamedTuple):
    annotations: beam.PCollection
    rejections: beam.PCollection


class Annotate(beam.PTransform):  # type: ignore[misc]
    """Dicts, `beam.Row`s and named tuples give a dict each; Arrow batches or tables give batches.

    A record that cannot be annotated goes to `rejections` as {"record": ..., "reason": ...}.

    Args:
        model: A model's folder. Its current version is pinned when the transform is made.
        id_field: The field with each record's id. Any field's name may be a dotted path.
        text_field: The field with the text, or several, which are joined in this order.
        keep_field: Fields to copy into each annotation as they are. One that is absent is None.
        keep_prefix: Put before the name of a kept field that an annotation has too.
        html: Whether the texts are HTML. A model that was trained on HTML takes them so anyway.
        threshold: Give every label scored this high, in place of those over their own thresholds.
        top_k: Give the best k labels; with `threshold` or `min_precision`, at most k.
        min_precision: Use the lowest threshold that was this precise out of fold.
        tag_unfamiliar: Give labels even to a document that is unlike the training corpus.
        all_scores: Add `scores`, the probability of every label.
        explain: Add to each label the `words` that drove it.
        embeddings: Add `embedding`, the document's semantic vector.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        id_field: str = "id",
        text_field: str | Sequence[str] = "text",
        keep_field: str | Sequence[str] = (),
        keep_prefix: str | None = None,
        html: bool = False,
        threshold: float | None = None,
        top_k: int | None = None,
        min_precision: float | None = None,
        tag_unfamiliar: bool = False,
        all_scores: bool = False,
        explain: bool = False,
        embeddings: bool = False,
    ) -> None:
        super().__init__()
        with in_python_terms(inspect.signature(Annotate).parameters):
            self.layout = Layout(
                id_field=id_field,
                text_field=_names(text_field),
                keep_field=_names(keep_field),
                keep_prefix=keep_prefix,
                html=html,
            )
            rule = Rule(threshold, top_k, min_precision, tag_unfamiliar)
            extras = Extras(all_scores, explain, embeddings)
            # By the name of each kept field, its name in an annotation.
            fields = {name: name for name in self.layout.keep_field}
            named = renamed(fields, _own_fields(extras), self.layout)
            self.kept_names = {name: ours for ours, name in named.items()}
        self.handler = AnnotationHandler(model, rule, extras)

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()  # Beam would warn that `expand` returns no PCollection.

    def expand(self, documents: beam.PCollection) -> AnnotateResult:
        # Records are gathered into lists; an Arrow batch fills one alone. A Flatten of the two
        # would make a local runner hold every document.
        rejections, batches = (
            documents
            | beam.BatchElements(BATCH, BATCH, element_size_fn=_room_taken)
            | beam.FlatMap(_sources).with_output_types(Any)
            | beam.FlatMap(_parse, self.layout).with_output_types(Any)
            | beam.Partition(_is_batch, 2)
        )
        scored = batches | RunInference(self.handler)
        annotations = scored | beam.FlatMap(_as_given, self.kept_names).with_output_types(Any)
        return AnnotateResult(annotations, rejections)


@dataclass
class _Given(Batch):
    """A batch from the user's own pipeline, which is answered in the form that it came in."""

    kept: list[dict[str, Any]] | None = None  # Each record's kept fields. None if it was Arrow.


def _names(fields: str | Sequence[str]) -> tuple[str, ...]:
    return (fields,) if isinstance(fields, str) else tuple(fields)


def _own_fields(extras: Extras) -> list[str]:
    optional = {"scores": extras.all_scores, "embedding": extras.embeddings}
    return ["id", "status", "labels", *(name for name, wanted in optional.items() if wanted)]


def _is_arrow(element: Any) -> bool:
    return isinstance(element, pa.RecordBatch | pa.Table)


def _room_taken(element: Any) -> int:
    return BATCH if _is_arrow(element) else 1


def _is_batch(element: Any, partitions: int) -> int:
    return int(isinstance(element, Batch))


def _sources(elements: list[Any]) -> Iterator[Any]:
    """Record batches of a bounded size, and one list of everything else."""
    for element in filter(_is_arrow, elements):
        yield from pa.table(element).to_batches(BATCH)
    yield [element for element in elements if not _is_arrow(element)]


def _parse(records: Any, layout: Layout) -> Iterator[Any]:
    """Batches, and a dict for each rejected record."""
    arrow = _is_arrow(records)
    for batch in _parse_arrow(records, layout) if arrow else _parse_objects(records, layout):
        yield without_markup(batch) if layout.html else batch
        for rejection in batch.rejected:
            at = rejection.position
            record = records[at : at + 1].to_pylist()[0] if arrow else records[at]
            Metrics.counter("ssokse", "rejected").inc()
            yield {"record": record, "reason": rejection.reason}


def _parse_arrow(table: pa.RecordBatch, layout: Layout) -> Iterator[_Given]:
    parser = Parser(layout, labelled=False)
    try:
        batches = from_table(table, parser, 0)
    except DataError:  # A missing column, which rejects each record as a missing key does.
        batches = parser.from_rows(enumerate(table.to_pylist()))
    return (_Given(batch.documents, batch.rejected) for batch in batches)


def _parse_objects(records: list[Any], layout: Layout) -> Iterator[_Given]:
    """Kept values go around the parser, so that they stay the objects that they were."""
    parser = Parser(replace(layout, keep_field=()), labelled=False)
    start = 0
    for batch in parser.from_rows(enumerate(map(as_mapping, records))):
        end = start + len(batch.documents) + len(batch.rejected)
        refused = {rejection.position for rejection in batch.rejected}
        accepted = (records[at] for at in range(start, end) if at not in refused)
        kept = [{name: value_of(each, name) for name in layout.keep_field} for each in accepted]
        yield _Given(batch.documents, batch.rejected, kept=kept)
        start = end


def _as_given(scored: Scored, kept_names: Mapping[str, str]) -> list[Any]:
    table, given = scored.table(), scored.batch
    assert isinstance(given, _Given)
    if given.kept is not None:
        annotations = table.to_pylist(maps_as_pydicts="strict")
        return [
            annotation | {kept_names[name]: value for name, value in kept.items()}
            for annotation, kept in zip(annotations, given.kept, strict=True)
        ]
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    columns |= {kept_names[name]: each for name, each in kept_columns(given.documents).items()}
    return [pa.record_batch(columns)] if len(table) else []
