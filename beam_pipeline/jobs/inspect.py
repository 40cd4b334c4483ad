"""Describe a corpus or a model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.console import listing
from beam_pipeline.session import Session, session
from pipeline_options.commands.inspect import Inspect
from ssokse.corpus.label_checks import ExpectedLabels
from ssokse.inference.scoring import Scorer
from ssokse.progress import counted
from ssokse.store import versions
from ssokse.text.markup import count_marked_up
from ssokse.text.terms import Kind
from transforms.io.label_names import read_label_names
from transforms.io.records import Batch
from transforms.io.sources import format_of
from transforms.io.storage import FILES, absolute
from transforms.survey import survey_here

SHOWN_LABELS = 100
SHOWN_REJECTIONS = 5


def run(command: Inspect) -> dict[str, Any]:
    with session(command, workers=False, model=command.model) as job:
        result, scorer = {}, None
        if command.model:
            version = versions.current(absolute(command.model), FILES)
            scorer = Scorer(versions.load(version, FILES, labelled=False))
            result["model"] = {"fingerprint": version.fingerprint} | _model(scorer)
        if command.input:
            result["corpus"] = _corpus(job, scorer, read_label_names(command.label_names))
    return result


def describe(result: dict[str, Any]) -> str:
    sections = []
    if model := result.get("model"):
        chosen = {
            name: model["settings"][name] for name in ("language", "teacher", "kernel", "seed")
        }
        sections.append(listing(model | chosen | model["chosen"]))
        rows = [
            f"{row['label']} (on {row['base_rate']:.1%}, threshold {row['threshold']:.2f}): "
            + " ".join(row["top_words"])
            for row in model["per_label"]
        ]
        sections.append(_some(rows))
    if corpus := result.get("corpus"):
        sections.append(listing(corpus))
        sections.append(_some([f"{n:9,}  {label}" for label, n in corpus["label_counts"].items()]))
        sections.append(_some([f"Rejected: {each}" for each in corpus["first_rejections"]]))
        if corpus["html_texts"]:
            sections.append(
                f"There is HTML in {counted(corpus['html_texts'], 'text')}. Its markup is read as "
                "words, unless you pass --html or the model was trained with it."
            )
        sections += (f"Training would refuse this: {each}." for each in corpus["problems"])
    return "\n\n".join(filter(None, sections))


def _model(scorer: Scorer) -> dict[str, Any]:
    model, words = scorer.model, scorer.explainer.top_words(10)
    rows = zip(
        model.labels, model.base_rates.tolist(), model.decisions.thresholds.tolist(), strict=True
    )
    return {
        "documents": model.training.documents,
        "labelled": model.training.labelled,
        "labels": len(model.labels),
        "scored_labels": model.places,
        "terms": len(model.vocabulary),
        **{f"{kind.name.lower()}s": int((model.space.kinds == kind).sum()) for kind in Kind},
        "budget": int(model.space.features.kernel.budget.shape[0]),
        "rank": model.space.rank,
        "settings": asdict(model.settings),
        "chosen": asdict(model.training.recipe),
        "per_label": [
            {"label": label, "base_rate": rate, "threshold": threshold, "top_words": words[label]}
            for label, rate, threshold in rows
        ],
    }


def _corpus(job: Session, scorer: Scorer | None, names: dict[str, str]) -> dict[str, Any]:
    texts = _Texts(scorer)
    expected = scorer.model.labels.expected(names) if scorer else ExpectedLabels(names)
    findings = survey_here(partial(texts.watched, job), job.standards(expected))
    labels = Counter(pc.list_flatten(findings.labelled["labels"]).to_pylist())
    formats = {str(format_of(file.path, job.command.layout)) for file in job.files}
    figures = {
        "files": len(job.files),
        "formats": ", ".join(sorted(formats)),
        "documents": findings.survey.accepted,
        "labelled": len(findings.labelled),
        "rejected": findings.survey.rejected,
        "empty_texts": texts.empty,
        "html_texts": texts.marked_up,
        "mean_text_bytes": texts.bytes // max(findings.survey.accepted, 1),
        "longest_text_bytes": texts.longest,
        "distinct_labels": len(labels),
    }
    if scorer:
        figures["unknown_word_rate"] = texts.unknown_words / max(texts.words, 1)
    return figures | {
        "label_counts": dict(labels.most_common()),
        "first_rejections": texts.rejections,
        "problems": findings.problems,
    }


@dataclass
class _Texts:
    """Figures about the texts, taken while a survey reads them for their labels."""

    scorer: Scorer | None
    bytes: int = 0
    longest: int = 0
    empty: int = 0
    marked_up: int = 0
    words: int = 0
    unknown_words: int = 0
    rejections: list[str] = field(default_factory=list)
    complete: bool = False

    def watched(self, job: Session) -> Iterator[Batch]:
        for batch in job.batches(labelled=True):
            if not self.complete:  # A survey may read the input twice.
                self._add(batch)
            yield batch
        self.complete = True

    def _add(self, batch: Batch) -> None:
        texts = batch.documents["text"]
        sizes = pc.binary_length(texts).to_numpy()
        self.bytes += int(sizes.sum())
        self.longest = max(self.longest, int(sizes.max(initial=0)))
        self.empty += int(np.sum(sizes == 0))
        self.marked_up += count_marked_up(texts)
        self.rejections += map(str, batch.rejected[: SHOWN_REJECTIONS - len(self.rejections)])
        if self.scorer:
            known, unknown = self.scorer.count(texts)
            self.words += self.scorer.model.space.words_in(known) + int(unknown.sum())
            self.unknown_words += int(unknown.sum())


def _some(lines: list[str]) -> str:
    if (more := len(lines) - SHOWN_LABELS) > 0:
        lines = [*lines[:SHOWN_LABELS], f"and {more:,} more, which --json lists"]
    return "\n".join(lines)
