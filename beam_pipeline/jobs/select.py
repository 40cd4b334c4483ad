"""Write a review sheet of the documents most worth labelling."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.session import session
from pipeline_options.commands.select import Select
from ssokse import selection
from ssokse.errors import DataError, UsageError
from ssokse.inference.scoring import Scorer
from ssokse.layout import Format, Layout
from ssokse.progress import counted
from ssokse.settings import Settings
from ssokse.store import versions
from ssokse.teacher.teacher import open_teacher
from ssokse.text.analyser import Analyser
from transforms.io.cells import csv_text
from transforms.io.formats.tables import SHEET_KEY
from transforms.io.own_file import OwnFile
from transforms.io.records import Batch
from transforms.io.sources import Piece, compression_of, format_of
from transforms.io.storage import FILES, absolute
from transforms.read import ReadDocuments, read_piece
from transforms.select import HEADER, Context, DrawPool, FindContext, sheet
from transforms.survey import SettleLabels, SurveyCorpus


def run(command: Select) -> dict[str, Any]:
    Analyser.for_language(command.language)
    named = format_of(command.output, Layout())
    if named in (Format.XLSX, Format.PARQUET, Format.JSONL) or compression_of(command.output):
        raise UsageError("a review sheet is written as plain CSV; end --output in .csv")
    with session(command, model=command.model, output=command.output) as job:
        output = absolute(command.output)
        version = versions.current(absolute(command.model), FILES) if command.model else None
        _sheet_file(output).check()
        settings = Settings(command.language, seed=command.seed)
        if not version and (teacher := open_teacher(command.teacher, command.language)):
            settings = replace(settings, teacher=teacher.checkpoint.name)

        def build(pipeline: beam.Pipeline) -> None:
            findings = pipeline | "Look" >> SurveyCorpus(job.pieces, job.standards(labels=None))
            picked = (
                pipeline
                | "Read" >> ReadDocuments(job.pieces, command.layout, labelled=True)
                | SettleLabels(findings | beam.Map(lambda found: found.labelled))
                | DrawPool(version, selection.pool_size(command.count), command.seed)
                | "Choose" >> beam.Map(_choose, command, settings, version)
            )
            # The input is read again for the picks' kept fields, which the pool need not carry.
            keeps = command.layout.keep_field or command.layout.keep_all_fields
            again = ReadDocuments(job.pieces if keeps else [], command.layout, labelled=False)
            contexts = pipeline | "Reread" >> again | FindContext(picked, command.layout)
            picked | "Write" >> beam.Map(_write, beam.pvalue.AsList(contexts), command, version)

        job.run("Selecting", build)
        selected = sum(len(batch.documents) for batch in _rows(output, command))
        random = selection.random_count(selected, command.random_share)
        return {"output": output, "selected": selected, "random": random}


def describe(result: dict[str, Any]) -> str:
    return (
        f"Wrote {counted(result['selected'], 'document')} to {result['output']}, "
        f"{result['random']:,} of them drawn at random to measure the model by.\n"
        "Fill in its labels column ([] if none applies), "
        "then add the file to the --input of `ssokse train`."
    )


def _choose(
    pool: pa.Table, command: Select, settings: Settings, version: versions.Version | None
) -> pa.Table:
    scorer = Scorer(versions.load(version, FILES)) if version else None
    picked = selection.choose(pool, command.count, scorer, settings, command.random_share)
    if not len(picked):
        raise DataError("the input has no unlabelled document with a usable term")
    return picked


def _write(
    picked: pa.Table, contexts: list[Context], command: Select, version: versions.Version | None
) -> None:
    scorer = Scorer(versions.load(version, FILES, labelled=False)) if version else None
    _sheet_file(absolute(command.output)).write(sheet(picked, scorer, command.layout, contexts))


def _rows(path: str, command: Select) -> Iterator[Batch]:
    layout = Layout("csv", command.layout.encoding, id_field=SHEET_KEY)
    return read_piece(Piece((FILES.stat(path),)), layout, labelled=False)


def _sheet_file(path: str) -> OwnFile:
    return OwnFile(path, "--output", _is_blank_sheet)


def _is_blank_sheet(data: bytes) -> bool:
    """Whether this is, byte for byte, a sheet as we write one with no model and no answers."""
    text = data.decode("utf-8-sig", errors="replace")
    try:
        rows = list(csv.reader(io.StringIO(text, newline="")))
    except csv.Error:
        return False
    return (
        rows[:1] in ([list(HEADER)], [list(HEADER[:-1])])  # Format 1 had no random part.
        and all(len(row) == len(rows[0]) and row[2:4] == ["", ""] for row in rows[1:])
        and csv_text(rows) == text
    )
