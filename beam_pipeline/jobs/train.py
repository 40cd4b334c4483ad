"""Prepare a corpus, unless that is done, and train a model on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from beam_pipeline.console import import_quietly
from beam_pipeline.preparation import prepare
from beam_pipeline.saving import describe_version, model_writer, save_version
from beam_pipeline.session import Session, session
from beam_pipeline.teaching import taught
from beam_pipeline.training_text import describe_fitness, fitness
from beam_pipeline.work_folders import scratch
from pipeline_options.commands.learn import Learn, Train
from pipeline_options.commands.versions import Saving
from ssokse.corpus.corpus import Corpus
from ssokse.corpus.label_changes import LabelChanges
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.corpus.vectors import in_order
from ssokse.errors import DataError, UsageError
from ssokse.layout import EmptyLabels
from ssokse.model.model import Model
from ssokse.progress import counted, log
from ssokse.settings import Settings
from ssokse.store.writer import ModelWriter, check_writable
from ssokse.teacher.teacher import Teacher, open_teacher
from ssokse.text.analyser import Analyser
from transforms.io.label_names import read_label_names
from transforms.io.prepared import Counts, read_index
from transforms.io.storage import FILES, absolute

FEW_LABELLED = 2000  # Past this many, a teacher adds little.


def run(command: Train) -> dict[str, Any]:
    with session(command, model=command.model) as job:
        folder, names = absolute(command.model), read_label_names(command.label_names)
        if command.dry_run:
            check_writable(folder, FILES)
            Analyser.for_language(command.method.language)
            return {
                "dry_run": True,
                "files": len(job.files),
                "bytes": sum(f.size for f in job.files),
            }
        with model_writer(folder) as writer:
            changes = _remembered_changes(writer)
            names = changes.read_names(names)
            with prepared(job, command, folder, ExpectedLabels(names, (), changes)) as material:
                corpus, settings, teacher, counts, doubt_empty = material
                training = import_quietly("ssokse.training.train", command.verbose)
                model = training.train(corpus, settings, names, teacher, doubt_empty)
            model = replace(model, labels=replace(model.labels, changes=changes))
            return saved(job, writer, model, command.saving, counts)


def describe(result: dict[str, Any]) -> str:
    if result.get("dry_run"):
        files = counted(result["files"], "file")
        return f"Would train on {files} of {result['bytes'] / 1e6:,.1f} MB."
    summary = describe_saved(result, "Trained")
    if result["counts"]["labelled"] < FEW_LABELLED and not result["teacher"]:
        summary += "\nWith so few labels, a pretrained model would help: try --teacher auto."
    return summary


def describe_saved(result: dict[str, Any], verb: str) -> str:
    counts = result["counts"]
    return (
        f"{verb} on {counted(counts['documents'], 'document')}, {counts['labelled']:,} labelled, "
        f"in {result['seconds']} s: {counted(result['labels'], 'label')}, "
        f"{counted(result['terms'], 'term')}.\n"
        f"{describe_version(result)}\n{describe_fitness(result)}"
    )


def _remembered_changes(writer: ModelWriter) -> LabelChanges:
    """What `relabel` did to the folder's current version holds for the next one too."""
    try:
        return writer.current().labels.changes
    except DataError:  # There is none, or it is damaged.
        return LabelChanges()


class Material(NamedTuple):
    """What training starts from."""

    corpus: Corpus
    settings: Settings  # With those that the corpus was prepared under.
    teacher: Teacher | None
    counts: Counts
    doubt_empty: bool  # Whether no flag has said what `[]` means.


@contextmanager
def prepared(
    job: Session, command: Learn, parent: str, labels: ExpectedLabels
) -> Iterator[Material]:
    settings = command.method
    if command.prepared:
        found = read_index(command.prepared)
        for name, value in found.settings.items():
            if getattr(settings, name) not in (value, getattr(Settings, name)):
                raise UsageError(
                    f"{command.prepared} was prepared with {name.replace('_', '-')} {value}"
                )
        found.check_labels(labels)
        if settings.teacher_documents:  # Not the sample that was stored, so ask again.
            settings = replace(settings, teacher=settings.teacher or found.teacher)
            found = replace(found, teacher=None)
        settings = replace(settings, teacher=settings.teacher or found.teacher, **found.settings)
        teacher = open_teacher(settings.teacher, settings.language)
        corpus = found.corpus()
        corpus = replace(corpus, labelled=in_order([labels.changes.read(corpus.labelled)]))
        # It is too late to read `[]` as unlabelled, so only `none` can still settle the doubt.
        doubt_empty = found.doubts_empty and command.layout.empty_labels != EmptyLabels.NONE
        yield Material(corpus, settings, teacher, found.counts, doubt_empty)
    else:
        analyser = Analyser.for_language(settings.language, settings.html)
        teacher = open_teacher(settings.teacher, settings.language)
        with scratch(parent) as folder:
            made = prepare(job, folder, settings, analyser, labels, needs_labels=not labels.listed)
            made = taught(job, made, teacher, settings) if teacher else made
            yield Material(made.corpus(), settings, teacher, made.counts, made.doubts_empty)


def saved(
    job: Session, writer: ModelWriter, model: Model, saving: Saving, counts: Counts
) -> dict[str, Any]:
    if counts["rejected"]:
        rejected = counted(counts["rejected"], "record")
        log.warning("Rejected %s; the first is %s", rejected, counts["first_rejection"])
    return save_version(writer, model, saving) | {
        "counts": counts,
        "labels": len(model.labels),
        "teacher": model.settings.teacher,
        "terms": len(model.vocabulary),
        "chosen": asdict(model.training.recipe),
        **fitness(model),
        "counters": job.runner.counters,
    }
