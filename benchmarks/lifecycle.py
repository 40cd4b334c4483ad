"""Compare `relabel` and `update` with training again on rewritten history."""

import copy
import tempfile
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics

from benchmarks.corpora import Corpus, Record, arguments, header, load, measure_ours, row
from ssokse import Annotator
from ssokse.native.arrays import Array
from ssokse.store.writer import writing
from ssokse.training.relabel import relabel


def texts(records: list[Record]) -> list[str]:
    return [record["text"] for record in records]


def labels(records: list[Record]) -> list[Any]:
    return [record["labels"] for record in records]


def rewritten(records: list[Record], change: dict[str, str | None]) -> list[Record]:
    return [
        record | {"labels": sorted({*filter(None, (change.get(x, x) for x in record["labels"]))})}
        for record in records
    ]


def merge(corpus: Corpus, ranked: list[str], settings: dict[str, Any]) -> None:
    """Merge the six commonest labels in pairs."""
    change: dict[str, str | None] = {label: f"merged{n // 2}" for n, label in enumerate(ranked[:6])}
    model = Annotator(**settings).fit(corpus.texts, labels(corpus.train)).model_
    started = time.process_time()
    model = relabel(model, change)
    seconds = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        with writing(folder) as writer:
            writer.save(model)
        merged = Annotator.load(folder)
    now = replace(
        corpus, train=rewritten(corpus.train, change), test=rewritten(corpus.test, change)
    )
    retrained = Annotator(**settings).fit(now.texts, labels(now.train))
    ours, theirs = (measure_ours(now, each)[2:] for each in (merged, retrained))
    row(corpus.name, ours, theirs, f"{seconds:.1f}")


def late_label(corpus: Corpus, label: str, settings: dict[str, Any]) -> None:
    """The first three quarters of the documents were labelled before `label` existed."""
    cut = len(corpus.train) * 3 // 4
    old, new = rewritten(corpus.train[:cut], {label: None}), corpus.train[cut:]
    first = Annotator(**settings).fit(texts(old), labels(old))
    unchecked = [{x: x in each for x in first.classes_} for each in labels(old)]
    examples = [record for record in new if label in record["labels"]]
    models = (
        copy.copy(first).partial_fit(texts(new), labels(new)),
        Annotator(**settings).fit(corpus.texts, unchecked + labels(new)),
        copy.copy(first).partial_fit(texts(examples), labels(examples)),
    )
    row(corpus.name, f"{label} ({len(examples)})", *(_on(label, each, corpus) for each in models))


def _on(label: str, annotator: Annotator, corpus: Corpus) -> Array:
    truth = [label in record["labels"] for record in corpus.test]
    scores = annotator.predict_proba(texts(corpus.test))[:, annotator.classes_ == label].ravel()
    given = [label in each for each in annotator.predict(texts(corpus.test))]
    found = metrics.precision_recall_fscore_support(truth, given, average="binary", zero_division=0)
    return np.array([metrics.average_precision_score(truth, scores), *found[:3]])


def main() -> None:
    parser = arguments(__doc__, ("nlupp-banking", "reuters20", "goemotions", "sib200-eng"))
    parser.add_argument("--documents", type=int, default=2000, help="labelled, at most")
    parser.add_argument("--development", action="store_true", help="leave the test sets unseen")
    parser.add_argument("--quick", action="store_true", help="fix the penalty and the steps")
    asked = parser.parse_args()
    settings: dict[str, Any] = {"lambda3": 0.25, "steps": 80} if asked.quick else {}
    corpora = []
    for name in asked.corpora:
        corpus = load(asked.data, name)
        corpus = corpus.development() if asked.development else corpus
        order = np.random.default_rng(0).permutation(len(corpus.train))[: asked.documents]
        corpus = replace(corpus, train=[corpus.train[n] for n in order])
        counts = Counter(label for each in labels(corpus.train) for label in each)
        corpora.append((corpus, [label for label, _ in counts.most_common()]))

    header("Corpus", "Merged: AP, F1", "Retrained", "CPU seconds to merge")
    for corpus, ranked in corpora:
        merge(corpus, ranked, settings)
    titles = "Updated: AP, precision, recall, F1", "Retrained, old unchecked", "Examples alone"
    header("Corpus", "Late label (examples)", *titles)
    for corpus, ranked in corpora:
        for label in ranked[1], ranked[5]:
            late_label(corpus, label, settings)


if __name__ == "__main__":
    main()
