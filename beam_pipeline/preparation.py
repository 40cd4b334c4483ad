"""The pipelines that prepare a corpus: stem and count, build the vocabulary, write vectors.

Each pipeline leaves its results as files in one folder, where the next one finds them.
"""

import json
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec

import apache_beam as beam
import pyarrow as pa

from beam_pipeline.console import import_quietly
from beam_pipeline.session import Session
from ssokse.corpus import vectors
from ssokse.corpus.corpus import NO_LABELS
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.corpus.vocabulary import TOTALS, cut_vocabulary, extend_vocabulary
from ssokse.errors import DataError
from ssokse.progress import log
from ssokse.settings import PREPARING, Settings
from ssokse.text.analyser import Analyser
from transforms.io.prepared import LABELLED, SAMPLE, VOCABULARY, Counts, Prepared, copy_transform
from transforms.io.storage import FILES
from transforms.read import ReadDocuments
from transforms.sample_budget import SampleBudget
from transforms.stem_and_count import StemAndCount
from transforms.survey import Findings, SettleLabels, SurveyCorpus
from transforms.vectorise import Vectorise
from transforms.write_buckets import WriteBuckets, delete_runs

_SURVEY = "survey.json"
_TOTALS = "totals.arrow"


def prepare(
    job: Session,
    folder: str,
    settings: Settings,
    analyser: Analyser,
    labels: ExpectedLabels | None,
    known: Sequence[str] = (),
    needs_labels: bool = True,
) -> Prepared:
    """Write the job's input under `folder` as a vocabulary and bag-of-words vectors.

    Args:
        job: The input, and the runner of the pipelines.
        folder: An empty folder that the workers can reach.
        settings: The limits of the vocabulary, and the seed.
        analyser: How text becomes terms.
        labels: What the labels are checked against, or None to leave that for later.
        known: An earlier model's terms, which keep their columns.
        needs_labels: Whether to stop early if no document is labelled.
    """
    counts, totals = _count_terms(job, folder, settings, analyser, labels)
    if not counts["documents"]:
        raise DataError("the input holds no document")
    if needs_labels and not counts["labelled"]:
        raise DataError(NO_LABELS)

    least = settings.least_frequency(counts["documents"])
    if known:  # tf.Transform builds a vocabulary but cannot extend one.
        chosen = cut_vocabulary(totals, least, settings.max_terms)
    else:
        with tempfile.TemporaryDirectory(prefix="ssokse-") as local:
            chosen = _build_vocabulary(job, totals, least, settings.max_terms, local)
            copy_transform(local, folder)
    terms = extend_vocabulary(known, chosen, settings.max_terms)
    _save_table(terms, f"{folder}/{VOCABULARY}")

    buckets = vectors.bucket_count(counts["documents"] - counts["labelled"])
    _write_vectors(job, folder, settings, analyser, buckets)
    job.runner.stop_workers()
    shaping = {name: getattr(settings, name) for name in PREPARING}
    return Prepared(
        folder, shaping, analyser, counts, buckets, job.command.layout.doubts_empty_lists
    )


def _count_terms(
    job: Session, folder: str, settings: Settings, analyser: Analyser, labels: ExpectedLabels | None
) -> tuple[Counts, pa.Table]:
    """What became of the records, and how many documents hold each term."""

    def build(pipeline: beam.Pipeline) -> None:
        findings = pipeline | "Look" >> SurveyCorpus(job.pieces, job.standards(labels))
        documents = _documents(job, pipeline, findings | beam.Map(_save_survey, folder))
        size = documents | "Sizes" >> beam.Map(len) | "Size" >> beam.CombineGlobally(sum)
        totals = documents | "CountTerms" >> StemAndCount(analyser, settings.max_terms)
        size | "Save" >> beam.Map(_save_totals, beam.pvalue.AsList(totals), folder)

    job.run("Counting terms", build)
    if not FILES.exists(f"{folder}/{_TOTALS}"):
        raise DataError(f"the job left nothing in {folder}; its workers must share that folder")
    totals = FILES.read_table(f"{folder}/{_TOTALS}")
    counts: Counts = json.loads(FILES.read(f"{folder}/{_SURVEY}"))
    counts["documents"] = int(totals.schema.metadata[b"documents"])
    counts["skipped"] = counts["read"] - counts["rejected"] - counts["documents"]
    return counts, totals


def _build_vocabulary(
    job: Session, totals: pa.Table, least: int, most: int, local: str
) -> pa.Table:
    """The chosen rows of `totals`. tf.Transform's output is left in the folder `local`.

    The totals are small, so this pipeline runs here and no worker imports TensorFlow.
    """
    log.info("Building the vocabulary")
    # tf.Transform has no build for some installs, and would invent a term if none passed.
    if (
        not find_spec("tensorflow_transform")
        or totals["documents"].to_numpy().max(initial=0) < least
    ):
        return cut_vocabulary(totals, least, most)
    module = import_quietly("transforms.build_vocabulary", job.command.verbose)
    build = module.BuildVocabulary(totals, least, most, local)
    job.runner.run(lambda pipeline: pipeline | build, here=True)
    return module.read_vocabulary(local, totals)


def _write_vectors(
    job: Session, folder: str, settings: Settings, analyser: Analyser, buckets: int
) -> None:
    def build(pipeline: beam.Pipeline) -> None:
        labelled = pipeline | beam.Create([f"{folder}/{LABELLED}"]) | beam.Map(_read_table)
        vectorise = Vectorise(analyser, f"{folder}/{VOCABULARY}", settings.seed)
        tables = _documents(job, pipeline, labelled) | "Vectorise" >> vectorise
        tables | WriteBuckets(folder, buckets)
        tables | SampleBudget() | beam.Map(_save_table, f"{folder}/{SAMPLE}")

    job.run("Writing vectors", build)
    delete_runs(folder)


def _documents(
    job: Session, pipeline: beam.Pipeline, labelled: beam.PCollection
) -> beam.PCollection:
    """The input as record batches, in which a labelled document stands once."""
    batches = pipeline | "Read" >> ReadDocuments(job.pieces, job.command.layout, labelled=True)
    return batches | SettleLabels(labelled)


def _save_table(table: pa.Table, path: str) -> None:
    FILES.write_tables(path, [table])


def _save_survey(findings: Findings, folder: str) -> pa.Table:
    """Save what the survey found, and pass on the labels that it settled."""
    survey = findings.survey
    counts = {
        "read": survey.accepted + survey.rejected,
        "rejected": survey.rejected,
        "labelled": len(findings.labelled),
        "first_rejection": survey.first_rejection and str(survey.first_rejection),
    }
    FILES.write(f"{folder}/{_SURVEY}", json.dumps(counts).encode())
    _save_table(findings.labelled, f"{folder}/{LABELLED}")
    return findings.labelled


def _read_table(path: str) -> pa.Table:
    return FILES.read_table(path)


def _save_totals(documents: int, totals: list[pa.Table], folder: str) -> None:
    table = pa.concat_tables([TOTALS.empty_table(), *totals])
    _save_table(table.replace_schema_metadata({"documents": str(documents)}), f"{folder}/{_TOTALS}")
