"""Draw the pool that a review sheet is picked from, and write the sheet."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ssokse import selection
from ssokse.inference.scoring import Scorer
from ssokse.layout import CELL_LENGTH, Layout
from ssokse.options import Extras, Rule
from ssokse.store import versions
from transforms.io.cells import SEPARATOR, as_cell, csv_text, label_cell
from transforms.io.formats.tables import SHEET_KEY, SHEET_PREFIX, SHEET_SUFFIX
from transforms.io.json_text import as_text
from transforms.io.records import PICKED, RANDOM, SHEET_DRAW, Batch, kept_columns
from transforms.io.storage import FILES
from transforms.io.writers import by_field, renamed
from transforms.smallest import KeepSmallest

HEADER = SHEET_KEY, "id", "suggested", "labels", "text", SHEET_DRAW


class DrawPool(beam.PTransform):  # type: ignore[misc]
    """Record batches to one table of the unlabelled documents with the smallest draws."""

    def __init__(self, model: versions.Version | None, size: int, seed: int) -> None:
        super().__init__()
        self.draw, self.size = _Draw(model, seed), size

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        keep = KeepSmallest(selection.pool, self.size)
        return documents | beam.ParDo(self.draw) | beam.CombineGlobally(keep)


class _Draw(beam.DoFn):  # type: ignore[misc]
    def __init__(self, model: versions.Version | None, seed: int) -> None:
        self.model, self.seed = model, seed

    def setup(self) -> None:
        self.scorer = (
            Scorer(versions.load(self.model, FILES, labelled=False)) if self.model else None
        )

    def process(self, documents: pa.RecordBatch) -> Iterator[pa.Table]:
        yield selection.drawn(
            documents.filter(documents["labels"].is_null()), self.scorer, self.seed
        )


class Context(NamedTuple):
    """A document's kept fields, as text, for whoever reviews it."""

    id: str
    text: str
    fields: dict[str, str | None]


class FindContext(beam.PTransform):  # type: ignore[misc]
    """Batches to a `Context` for each document in `picked`, which holds one table."""

    def __init__(self, picked: beam.PCollection, layout: Layout) -> None:
        super().__init__()
        self.picked, self.layout = picked, layout

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.FlatMap(_contexts, beam.pvalue.AsSingleton(self.picked), self.layout)


def _contexts(batch: Batch, picked: pa.Table, layout: Layout) -> Iterator[Context]:
    documents = batch.documents.filter(pc.is_in(batch.documents["id"], picked["id"]))
    kept = by_field(kept_columns(documents))
    shown = {layout.id_field or "id", *layout.text_field}
    if layout.keep_all_fields:  # A picked document has no labels to show.
        shown |= {layout.label_field, layout.not_label_field}
    kept = {name: as_text(column) for name, column in kept.items() if name not in shown}
    kept = renamed(kept, [*HEADER, Layout.not_label_field], layout)
    for row in range(len(documents)):
        fields = {name: column[row].as_py() for name, column in kept.items()}
        yield Context(documents["id"][row].as_py(), documents["text"][row].as_py(), fields)


def sheet(
    picked: pa.Table, scorer: Scorer | None, layout: Layout, contexts: Iterable[Context] = ()
) -> bytes:
    """Only `labels` is read back, so a suggestion counts once someone has copied it there."""
    suggested, separator = [""] * len(picked), layout.label_separator or SEPARATOR
    if scorer:
        given = scorer.annotate(picked["text"].combine_chunks(), Rule(), Extras()).table["labels"]
        suggested = [
            label_cell([x["label"] for x in each], separator) for each in given.to_pylist()
        ]
    # Sorted, so that the sheet does not depend on the order in which workers finish.
    fields = {(each.id, each.text): each.fields for each in sorted(contexts, key=str)}
    names = list(dict.fromkeys(name for each in fields.values() for name in each))
    rows = []
    for row, hint in zip(picked.to_pylist(), suggested, strict=True):
        key, text, draw = row["id"], row["text"], RANDOM if row["random"] else PICKED
        context = fields.get((key, text), {})
        texts = [text, draw, *map(context.get, names)]
        texts = [as_cell((each or "")[:CELL_LENGTH]) for each in texts]
        rows.append([SHEET_PREFIX + key + SHEET_SUFFIX, as_cell(key), hint, "", *texts])
    header = [*HEADER, *map(as_cell, names)]
    # It is read back beside the corpus, in one encoding. Excel needs the mark to see UTF-8.
    encoding = "utf-8-sig" if layout.utf8 else layout.encoding
    return csv_text([header, *rows]).encode(encoding, errors="replace")
