"""Read a piece of input, whatever the formats of its files, into batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from ssokse.errors import DataError
from ssokse.layout import Format, Layout
from ssokse.text.markup import visible_text
from transforms.io.fields import named_fields
from transforms.io.formats import delimited, excel, jsonl, lines, parquet, text
from transforms.io.opening import check_signature, opened
from transforms.io.parser import Parser
from transforms.io.records import BATCH_BYTES, Batch
from transforms.io.sources import Piece, format_of, splittable
from transforms.io.storage import FILES, File

_READERS = {
    Format.CSV: delimited.read,
    Format.TSV: delimited.read,
    Format.XLSX: excel.read,
    Format.LINES: lines.read,
    Format.TEXT: text.read,
}


def read_batches(piece: Piece, layout: Layout, labelled: bool) -> Iterator[Batch]:
    """Every record of the piece, once, as a document or a rejection."""
    batches = (batch for file in piece.files for batch in _read(file, piece, layout, labelled))
    joined = _joined(batches) if len(piece.files) > 1 else batches
    return map(without_markup, joined) if layout.html else joined


def check_fields(found: Iterable[frozenset[str]], layout: Layout, labelled: bool) -> None:
    """Refuse a flag that names a field of no record. It stops reading once all have been seen.

    `found` has that attribute of each batch. One file alone proves nothing: JSON may leave out
    what is null, and a pool of unlabelled documents has no field for labels.
    """
    missing, any_record = named_fields(layout, labelled), False
    batches = iter(found)
    while missing and (names := next(batches, None)) is not None:
        missing, any_record = {k: flag for k, flag in missing.items() if k not in names}, True
    if missing and any_record:
        name, flag = next(iter(missing.items()))
        raise DataError(f"no record has the field {name!r}, which {flag} names")


def _read(file: File, piece: Piece, layout: Layout, labelled: bool) -> Iterator[Batch]:
    kind = format_of(file.path, layout)
    assert kind
    if not file.size and kind != Format.TEXT:
        return
    unit = "byte" if kind == Format.JSONL and splittable(file.path, layout) else "row"
    parser = Parser(
        layout, labelled, file.path, kind, unit, numeric_partitions=piece.numeric_partitions
    )
    end = None if piece.end == file.size else piece.end
    ahead = 0 if kind == Format.PARQUET else end  # Parquet reads only the columns that it needs.
    with opened(file, layout, piece.start, ahead) as stream:
        if not piece.start and (kind != Format.PARQUET or end is None):
            check_signature(stream, file.path, kind, layout)
        if kind == Format.JSONL:
            yield from jsonl.read(stream, parser, piece.start, end)
        elif kind == Format.PARQUET:
            yield from parquet.read(stream, parser, piece.start, end)
        else:
            yield from _READERS[kind](stream, parser)
    if piece.end:
        FILES.check_unchanged(file)


def without_markup(batch: Batch) -> Batch:
    documents = batch.documents
    place = documents.schema.get_field_index("text")
    return replace(
        batch, documents=documents.set_column(place, "text", visible_text(documents["text"]))
    )


def _joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Fewer, larger batches from those of many small files."""
    held: list[Batch] = []
    size = 0
    for batch in batches:
        if held and (size >= BATCH_BYTES or batch.documents.schema != held[0].documents.schema):
            yield _concatenated(held)
            held, size = [], 0
        held.append(batch)
        size += batch.documents.get_total_buffer_size()
    if held:
        yield _concatenated(held)


def _concatenated(batches: Sequence[Batch]) -> Batch:
    return Batch(
        pa.concat_batches([batch.documents for batch in batches]),
        [rejection for batch in batches for rejection in batch.rejected],
        found=frozenset().union(*(batch.found for batch in batches)),
    )
