"""Prepare a corpus: survey and count it, cut the vocabulary, then write vectors."""

import json
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.session import Session, import_quietly, session
from pipeline_options.commands.learn import Prepare, Update
from ssokse.corpus import vectors
from ssokse.corpus.corpus import NO_LABELS, Corpus
from ssokse.corpus.vocabulary import TOTALS, extend_vocabulary
from ssokse.errors import DataError, UsageError
from ssokse.progress import counted, log
from ssokse.settings import PREPARING, Settings
from ssokse.store.files import LOCK, PARTIAL
from ssokse.store.versions import SCRATCH
from ssokse.text.analyser import Analyser
from transforms.count_terms import CountTerms
from transforms.io.storage import FILES, absolute, is_local
from transforms.read import ReadDocuments
from transforms.survey import DropCopies, Survey, SurveyCorpus
from transforms.vectorise import SampleBudget, Vectorise, WriteBuckets, bucket_path

FORMAT = 1
INDEX = "prepared.json"
_OURS = re.compile(rf"({INDEX}|{LOCK}|vectors-[0-9a-f]{{32}}/[-\w]+\.(arrow|json)){PARTIAL}")


def run(command: Prepare) -> dict[str, Any]:
    analyser = Analyser.for_language(command.method.language)
    with session(command, output=command.output) as job:
        output, part = absolute(command.output), f"vectors-{uuid.uuid4().hex}"
        for name in FILES.names(output):
            if not _OURS.fullmatch(name):
                raise UsageError(f"{output} holds {name}, which is not prepared data; use another")
        with FILES.lock(output):
            index = prepare(job, f"{output}/{part}", command.method, analyser) | {"part": part}
            FILES.write(f"{output}/{INDEX}", json.dumps(index, indent=1).encode())
            stale = (n for n in FILES.names(output) if not n.startswith((INDEX, LOCK, part)))
            FILES.delete(output, list(filter(_OURS.fullmatch, stale)))
    return {"output": output, "counts": index["counts"], "counters": job.runner.counters}


def describe(result: dict[str, Any]) -> str:
    documents, labelled = result["counts"]["documents"], result["counts"]["labelled"]
    return (
        f"Prepared {counted(documents, 'document')}, {labelled:,} labelled, in {result['output']}."
    )


def prepare(
    job: Session, folder: str, settings: Settings, analyser: Analyser, known: Sequence[str] = ()
) -> dict[str, Any]:
    """Write a corpus under `folder` and return its index. `known` terms keep their columns."""
    command, pieces = job.command, job.pieces

    def documents(pipeline: beam.Pipeline, labelled_ids: beam.PCollection) -> beam.PCollection:
        batches = pipeline | "Read" >> ReadDocuments(pieces, command.layout, labelled=True)
        return batches | DropCopies(labelled_ids)

    def count(pipeline: beam.Pipeline) -> None:
        batches = pipeline | "Look" >> ReadDocuments(pieces, command.layout, labelled=True)
        ids = batches | SurveyCorpus(command.max_rejected) | beam.Map(_save_survey, folder)
        kept = documents(pipeline, ids)
        sizes = kept | "Sizes" >> beam.Map(len) | "Size" >> beam.CombineGlobally(sum)
        totals = kept | "CountTerms" >> CountTerms(analyser, settings.max_terms)
        sizes | "Save" >> beam.Map(_save_totals, beam.pvalue.AsList(totals), folder)

    job.run("Counting terms", count)
    if not FILES.exists(f"{folder}/totals.arrow"):
        raise DataError(f"the job left nothing in {folder}; its workers must share that folder")
    counts = json.loads(FILES.read(f"{folder}/survey.json"))
    totals = FILES.read_table(f"{folder}/totals.arrow")
    counts["documents"] = int(totals.schema.metadata[b"documents"])
    counts["skipped"] = counts["read"] - counts["rejected"] - counts["documents"]
    if not counts["documents"]:
        raise DataError("the input holds no document")
    if not (counts["labelled"] or isinstance(command, Prepare | Update)):
        raise DataError(NO_LABELS)

    log.info("Building the vocabulary")
    cut = _cut(job, totals, settings.least_frequency(counts["documents"]), settings.max_terms)
    terms = extend_vocabulary(known, cut, settings.max_terms)
    FILES.write_tables(f"{folder}/vocabulary.arrow", [terms])
    buckets = vectors.bucket_count(counts["documents"] - counts["labelled"])

    def vectorise(pipeline: beam.Pipeline) -> None:
        ids = pipeline | beam.Create([f"{folder}/labelled.arrow"]) | beam.Map(_read_ids)
        step = Vectorise(analyser, f"{folder}/vocabulary.arrow", settings.seed)
        tables = documents(pipeline, ids) | "Vectorise" >> step
        tables | WriteBuckets(folder, buckets)
        (
            tables
            | SampleBudget()
            | beam.Map(lambda t: FILES.write_tables(f"{folder}/sample.arrow", [t]))
        )

    job.run("Writing vectors", vectorise)
    job.runner.stop_workers()
    FILES.delete(folder, [name for name in FILES.names(folder) if name.startswith("run-")])
    return {
        "format": FORMAT,
        "settings": {name: getattr(settings, name) for name in PREPARING},
        "analyser": analyser.to_json(),
        "counts": counts,
        "buckets": buckets,
    }


def open_corpus(folder: str, index: dict[str, Any]) -> Corpus:
    shards = [bucket_path(folder, bucket) for bucket in range(index["buckets"])]
    return Corpus(
        Analyser.from_json(index["analyser"]),
        FILES.read_table(f"{folder}/vocabulary.arrow"),
        index["counts"]["documents"],
        FILES.read_table(f"{folder}/sample.arrow"),
        FILES.read_table(shards[0]),
        lambda: map(FILES.read_table, shards[1:]),
    )


def find_prepared(output: str) -> tuple[str, dict[str, Any]]:
    """The folder and the index that `ssokse prepare` left at `output`."""
    output = absolute(output)
    try:
        index = json.loads(FILES.read(f"{output}/{INDEX}"))
        if index["format"] == FORMAT:
            return f"{output}/{index['part']}", index
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise DataError(f"{output} holds no prepared corpus that this ssokse reads; prepare it again")


@contextmanager
def scratch(parent: str) -> Iterator[str]:
    """A folder that a cluster's workers can reach, under one whose lock the caller holds."""
    ours = f"{SCRATCH}/{uuid.uuid4().hex}"
    try:
        yield f"{parent}/{ours}"
    finally:
        # Only a real lock proves that other scratch folders are those of dead runs.
        swept = SCRATCH if is_local(parent) else ours
        FILES.delete(parent, [f"{swept}/{name}" for name in FILES.names(f"{parent}/{swept}")])


def _save_survey(survey: Survey, folder: str) -> pa.Array:
    counts = {
        "read": survey.accepted + survey.rejected,
        "rejected": survey.rejected,
        "labelled": sum(map(len, survey.labelled)),
        "first_rejection": survey.first_rejection and str(survey.first_rejection),
    }
    FILES.write(f"{folder}/survey.json", json.dumps(counts).encode())
    ids = survey.labelled_ids()
    FILES.write_tables(f"{folder}/labelled.arrow", [pa.table({"id": ids})])
    return ids


def _read_ids(path: str) -> pa.Array:
    return FILES.read_table(path)["id"].combine_chunks()


def _save_totals(documents: int, totals: list[pa.Table], folder: str) -> None:
    table = pa.concat_tables([TOTALS.empty_table(), *totals])
    FILES.write_tables(
        f"{folder}/totals.arrow", [table.replace_schema_metadata({"documents": str(documents)})]
    )


def _cut(job: Session, totals: pa.Table, least: int, most: int) -> pa.Table:
    """The totals are small, so tf.Transform runs here and no worker imports TensorFlow."""
    if not (totals["documents"].to_numpy() >= least).any():
        return totals[:0]  # tf.Transform would invent a term.
    module = import_quietly("transforms.build_vocabulary", job.command.verbose)
    with tempfile.TemporaryDirectory(prefix="ssokse-") as folder:
        job.runner.run(lambda p: p | module.BuildVocabulary(totals, least, most, folder), here=True)
        return module.read_vocabulary(folder, totals)
