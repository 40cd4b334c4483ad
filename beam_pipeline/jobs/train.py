"""Prepare a corpus, unless that is done, and train a model on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from beam_pipeline.console import import_quietly
from beam_pipeline.preparation import prepare
from beam_pipeline.saving import describe_version, model_writer, save_version
from beam_pipeline.session import Session, session
from beam_pipeline.training_text import describe_fitness, fitness
from beam_pipeline.work_folders import scratch
from pipeline_options.commands.learn import Learn, Train
from pipeline_options.commands.versions import Saving
from ssokse.corpus.corpus import Corpus
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.errors import UsageError
from ssokse.layout import EmptyLabels, Layout
from ssokse.model.model import Model
from ssokse.progress import counted, log
from ssokse.settings import Settings
from ssokse.store.writer import ModelWriter, check_writable
from ssokse.text.analyser import Analyser
from transforms.io.label_names import read_label_names
from transforms.io.prepared import Counts, read_index
from transforms.io.storage import FILES, absolute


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
        with (
            model_writer(folder) as writer,
            prepared(job, command, folder, ExpectedLabels(names)) as (corpus, settings, counts),
        ):
            model = import_quietly("ssokse.training.train", command.verbose).train(
                corpus, settings, names, doubt_empty=_doubts_empty_lists(command.layout)
            )
            return saved(job, writer, model, command.saving, counts)


def describe(result: dict[str, Any], verb: str = "Trained") -> str:
    if result.get("dry_run"):
        files = counted(result["files"], "file")
        return f"Would train on {files} of {result['bytes'] / 1e6:,.1f} MB."
    counts = result["counts"]
    return (
        f"{verb} on {counted(counts['documents'], 'document')}, {counts['labelled']:,} labelled, "
        f"in {result['seconds']} s: {counted(result['labels'], 'label')}, "
        f"{counted(result['terms'], 'term')}.\n"
        f"{describe_version(result)}\n{describe_fitness(result)}"
    )


def _doubts_empty_lists(layout: Layout) -> bool:
    """A row of zeros under --label-columns says plainly that no label applies."""
    return layout.empty_labels != EmptyLabels.NONE and not layout.label_columns


@contextmanager
def prepared(
    job: Session, command: Learn, parent: str, labels: ExpectedLabels
) -> Iterator[tuple[Corpus, Settings, Counts]]:
    """The corpus, the settings with those that it was prepared under, and its counts."""
    settings = command.method
    if command.prepared:
        found = read_index(command.prepared)
        for name, value in found.settings.items():
            if getattr(settings, name) not in (value, getattr(Settings, name)):
                raise UsageError(
                    f"{command.prepared} was prepared with {name.replace('_', '-')} {value}"
                )
        found.check_labels(labels)
        yield found.corpus(), replace(settings, **found.settings), found.counts
    else:
        with scratch(parent) as folder:
            analyser = Analyser.for_language(settings.language, settings.html)
            made = prepare(job, folder, settings, analyser, labels)
            yield made.corpus(), settings, made.counts


def saved(
    job: Session, writer: ModelWriter, model: Model, saving: Saving, counts: Counts
) -> dict[str, Any]:
    if counts["rejected"]:
        rejected = counted(counts["rejected"], "record")
        log.warning("Rejected %s; the first is %s", rejected, counts["first_rejection"])
    return save_version(writer, model, saving) | {
        "counts": counts,
        "labels": len(model.labels),
        "terms": len(model.vocabulary),
        "chosen": asdict(model.training.recipe),
        **fitness(model),
        "counters": job.runner.counters,
    }
