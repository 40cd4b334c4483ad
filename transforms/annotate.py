"""Annotate documents inside any Beam pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.ml.inference.base import ModelHandler, RunInference

from ssokse.errors import DataError
from ssokse.inference.scoring import Annotated, Scorer
from ssokse.layout import Layout
from ssokse.options import Extras, Rule
from ssokse.store import versions
from transforms.io.columns import from_table
from transforms.io.parser import Parser
from transforms.io.records import Batch
from transforms.io.storage import FILES, absolute

BATCH = 2048


@dataclass
class Scored:
    batch: Batch
    annotated: Annotated

    def table(self) -> pa.RecordBatch:
        return self.annotated.table.add_column(0, "id", self.batch.documents["id"])


class AnnotationHandler(ModelHandler[Any, Any, Scorer]):  # type: ignore[misc]
    """For `RunInference`: each Arrow batch with `id` and `text` gives a batch of annotations.

    It pins the version that the model folder points to when it is made.
    """

    def __init__(
        self,
        model: str | PathLike[str] | versions.Version,
        rule: Rule = Rule(),
        extras: Extras = Extras(),
    ) -> None:
        super().__init__(min_batch_size=1, max_batch_size=1)  # Elements are batches already.
        if not isinstance(model, versions.Version):
            model = versions.current(absolute(fspath(model)), FILES)
        self.version, self.rule, self.extras = model, rule, extras

    def load_model(self) -> Scorer:
        return Scorer(versions.load(self.version, FILES, labelled=False))

    def run_inference(
        self, batch: Sequence[Any], model: Scorer, inference_args: dict[str, Any] | None = None
    ) -> Iterator[Any]:
        for element in batch:
            ours = element if isinstance(element, Batch) else Batch(element)
            texts = ours.documents["text"].fill_null("")
            scored = Scored(ours, model.annotate(texts, self.rule, self.extras))
            Metrics.counter("ssokse", "annotated").inc(len(texts))
            yield scored if ours is element else scored.table()

    def get_num_bytes(self, batch: Sequence[Any]) -> int:
        # Beam's own way is to pickle the batch.
        return sum(getattr(each, "documents", each).get_total_buffer_size() for each in batch)


class AnnotateResult(NamedTuple):
    annotations: beam.PCollection
    rejections: beam.PCollection


class Annotate(beam.PTransform):  # type: ignore[misc]
    """Dicts give a dict each; Arrow batches or tables give Arrow batches.

    A record that cannot be annotated goes to `rejections` as {"record": ..., "reason": ...}.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        id_field: str = "id",
        text_field: str | Sequence[str] = "text",
        threshold: float | None = None,
        top_k: int | None = None,
        min_precision: float | None = None,
        all_scores: bool = False,
        explain: bool = False,
        embeddings: bool = False,
    ) -> None:
        super().__init__()
        texts = (text_field,) if isinstance(text_field, str) else tuple(text_field)
        self.parser = Parser(Layout(id_field=id_field, text_field=texts), labelled=False)
        rule, extras = (
            Rule(threshold, top_k, min_precision),
            Extras(all_scores, explain, embeddings),
        )
        self.handler = AnnotationHandler(model, rule, extras)

    def expand(self, documents: beam.PCollection) -> AnnotateResult:
        # Dicts are gathered into lists; an Arrow batch fills one alone. A Flatten of the two
        # would make a local runner hold every document.
        rejections, batches = (
            documents
            | beam.BatchElements(
                BATCH, BATCH, element_size_fn=lambda x: BATCH if _is_arrow(x) else 1
            )
            | beam.FlatMap(_sources).with_output_types(Any)
            | beam.FlatMap(_parse, self.parser).with_output_types(Any)
            | beam.Partition(lambda each, _: int(isinstance(each, Batch)), 2)
        )
        annotations = batches | RunInference(self.handler) | beam.FlatMap(_as_given)
        return AnnotateResult(annotations, rejections)


@dataclass
class _Given(Batch):
    """A batch from the user's own pipeline, which is answered in the form that it came in."""

    as_arrow: bool = False


def _is_arrow(element: Any) -> bool:
    return isinstance(element, pa.RecordBatch | pa.Table)


def _sources(elements: list[Any]) -> Iterator[Any]:
    """Record batches of a bounded size, and one list of everything else."""
    for element in filter(_is_arrow, elements):
        yield from pa.table(element).to_batches(BATCH)
    yield [element for element in elements if not _is_arrow(element)]


def _parse(records: Any, parser: Parser) -> Iterator[Any]:
    """Batches, and a dict for each rejected record."""
    arrow = _is_arrow(records)
    for batch in _checked(records, parser):
        yield _Given(batch.documents, as_arrow=arrow)
        for rejection in batch.rejected:
            at = rejection.position
            record = records[at : at + 1].to_pylist()[0] if arrow else records[at]
            Metrics.counter("ssokse", "rejected").inc()
            yield {"record": record, "reason": rejection.reason}


def _checked(records: Any, parser: Parser) -> Iterable[Batch]:
    if _is_arrow(records):
        try:
            return from_table(records, parser, 0)
        except DataError:  # A missing column, which rejects each record as a missing key does.
            records = records.to_pylist()
    return parser.from_rows(enumerate(r if isinstance(r, Mapping) else {} for r in records))


def _as_given(scored: Scored) -> list[Any]:
    table = scored.table()
    assert isinstance(scored.batch, _Given)
    if scored.batch.as_arrow:
        return [table] if len(table) else []
    return list(table.to_pylist(maps_as_pydicts="strict"))
