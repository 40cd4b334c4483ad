"""Draw the pool that a review sheet is picked from, and write the sheet."""

from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa

from ssokse import selection
from ssokse.inference.scoring import Scorer
from ssokse.layout import Layout
from ssokse.options import Extras, Rule
from ssokse.store import versions
from transforms.io.cells import SEPARATOR, as_cell, csv_text, label_cell
from transforms.io.formats.tables import SHEET_KEY, SHEET_PREFIX, SHEET_SUFFIX
from transforms.io.storage import FILES
from transforms.smallest import KeepSmallest

CELL_LENGTH = 32_000  # A spreadsheet's cell holds little more.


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


def sheet(picked: pa.Table, scorer: Scorer | None, layout: Layout) -> bytes:
    """Only `labels` is read back, so a suggestion counts once someone has copied it there."""
    suggested, separator = [""] * len(picked), layout.label_separator or SEPARATOR
    if scorer:
        given = scorer.annotate(picked["text"].combine_chunks(), Rule(), Extras()).table["labels"]
        suggested = [
            label_cell([x["label"] for x in each], separator) for each in given.to_pylist()
        ]
    rows = (
        [SHEET_PREFIX + key + SHEET_SUFFIX, as_cell(key), hint, "", as_cell(text[:CELL_LENGTH])]
        for key, text, hint in zip(
            picked["id"].to_pylist(), picked["text"].to_pylist(), suggested, strict=True
        )
    )
    header = [SHEET_KEY, "id", "suggested", "labels", "text"]
    # It is read back beside the corpus, in one encoding. Excel needs the mark to see UTF-8.
    encoding = "utf-8-sig" if layout.utf8 else layout.encoding
    return csv_text([header, *rows]).encode(encoding, errors="replace")
