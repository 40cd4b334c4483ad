"""Describe a corpus or a model."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.console import listing
from beam_pipeline.session import Session, session
from pipeline_options.commands.inspect import Inspect
from ssokse.inference.scoring import Scorer
from ssokse.store import versions
from transforms.io.sources import format_of
from transforms.io.storage import FILES, absolute

SHOWN_LABELS = 100


def run(command: Inspect) -> dict[str, Any]:
    with session(command, workers=False, model=command.model) as job:
        result, scorer = {}, None
        if command.model:
            version = versions.current(absolute(command.model), FILES)
            scorer = Scorer(versions.load(version, FILES, labelled=False))
            result["model"] = {"fingerprint": version.fingerprint} | _model(scorer)
        if command.input:
            result["corpus"] = _corpus(job, scorer)
    return result


def describe(result: dict[str, Any]) -> str:
    sections = []
    if model := result.get("model"):
        chosen = {name: model["settings"][name] for name in ("language", "kernel", "seed")}
        sections.append(_figures(model | chosen | model["chosen"]))
        rows = [
            f"{row['label']} (on {row['base_rate']:.1%}, threshold {row['threshold']:.2f}): "
            + " ".join(row["top_words"])
            for row in model["per_label"]
        ]
        sections.append(_some(rows))
    if corpus := result.get("corpus"):
        sections.append(_figures(corpus))
        sections.append(_some([f"{n:9,}  {label}" for label, n in corpus["label_counts"].items()]))
        sections.append(_some([f"Rejected: {each}" for each in corpus["first_rejections"]]))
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
        "terms": len(model.vocabulary),
        "budget": int(model.space.features.kernel.budget.shape[0]),
        "rank": model.space.rank,
        "settings": asdict(model.settings),
        "chosen": asdict(model.training.recipe),
        "per_label": [
            {"label": label, "base_rate": rate, "threshold": threshold, "top_words": words[label]}
            for label, rate, threshold in rows
        ],
    }


def _corpus(job: Session, scorer: Scorer | None) -> dict[str, Any]:
    counts, labels, rejections, longest = Counter[str](), Counter[str](), list[str](), 0
    for batch in job.batches(labelled=True):
        texts, lists = batch.documents["text"], batch.documents["labels"]
        sizes = pc.binary_length(texts).to_numpy()
        longest = max(longest, int(sizes.max(initial=0)))
        counts.update(documents=len(texts), labelled=len(lists) - lists.null_count)
        counts.update(
            rejected=len(batch.rejected), bytes=int(sizes.sum()), empty=int(np.sum(sizes == 0))
        )
        labels.update(lists.flatten().to_pylist())
        rejections += map(str, batch.rejected[: 5 - len(rejections)])
        if scorer:
            known, unknown = scorer.count(texts)
            counts.update(known=int(known.data.sum()), unknown=int(unknown.sum()))
    words = max(counts["known"] + counts["unknown"], 1)
    return {
        "files": len(job.files),
        "formats": ", ".join(
            sorted({str(format_of(f.path, job.command.layout)) for f in job.files})
        ),
        **{name: counts[name] for name in ("documents", "labelled", "rejected")},
        "empty_texts": counts["empty"],
        "mean_text_bytes": counts["bytes"] // max(counts["documents"], 1),
        "longest_text_bytes": longest,
        "distinct_labels": len(labels),
        **({"unknown_word_rate": counts["unknown"] / words} if scorer else {}),
        "label_counts": dict(labels.most_common()),
        "first_rejections": rejections,
    }


def _figures(values: dict[str, Any]) -> str:
    return listing({k: v for k, v in values.items() if not isinstance(v, list | dict)})


def _some(lines: list[str]) -> str:
    more = len(lines) - SHOWN_LABELS
    return "\n".join(lines[:SHOWN_LABELS] + [f"and {more:,} more, which --json lists"] * (more > 0))
