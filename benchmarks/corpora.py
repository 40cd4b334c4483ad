"""The benchmark corpora, and the measures that every benchmark shares."""

import argparse
import gzip
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

from ssokse import Annotator
from ssokse.native.arrays import Array

NAMES = ("ohsumed", "reuters20", "delicious", "reuters21578", "goemotions", "cooking")
Record = dict[str, Any]
_LANGUAGES = {
    "sib200-deu": "german",
    "sib200-fin": "finnish",
    "sib200-jpn": "japanese",
    "sib200-mixed": "none",
}


@dataclass(frozen=True)
class Corpus:
    name: str
    train: list[Record]
    test: list[Record]
    masks: dict[str, list[str]]
    label_names: dict[str, str] | None

    @property
    def shares(self) -> list[str]:
        """Few labels, some, and many."""
        return ["0.01", "0.1", max(self.masks, key=float)]

    @property
    def language(self) -> str:
        return _LANGUAGES.get(self.name, "english")

    @property
    def texts(self) -> list[str]:
        return [record["text"] for record in self.train]

    def labels(self, ids: Collection[str]) -> list[list[str] | None]:
        """Each training document's labels if its id is among `ids`."""
        kept = set(ids)
        return [record["labels"] if record["id"] in kept else None for record in self.train]

    def draw(self, count: int, seed: int) -> list[str]:
        order = np.random.default_rng(seed).permutation(len(self.train))
        return [self.train[row]["id"] for row in order[:count]]

    def development(self) -> "Corpus":
        """The same corpus with a quarter of its training documents in place of the test set."""
        held = set(self.draw(min(len(self.train) // 4, 2500), seed=1000))
        rest = replace(
            self,
            train=[record for record in self.train if record["id"] not in held],
            test=[record for record in self.train if record["id"] in held],
        )
        return replace(rest, masks={k: rest.draw(len(ids), 0) for k, ids in self.masks.items()})


def arguments(description: str | None, corpora: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder with one folder for each corpus")
    if corpora:
        parser.add_argument("--corpora", nargs="+", default=corpora)
    return parser


def read(path: Path) -> list[Record]:
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def load(data: Path, name: str) -> Corpus:
    masks, names = (data / name / file for file in ("masks.json", "label_names.json"))
    return Corpus(
        name,
        read(data / name / "train.jsonl.gz"),
        read(data / name / "test.jsonl.gz"),
        json.loads(masks.read_text()) if masks.exists() else {},
        json.loads(names.read_text()) if names.exists() else None,
    )


def indicator(lists: Iterable[Sequence[str]], labels: Sequence[str]) -> Array:
    column, rows = {label: n for n, label in enumerate(labels)}, list(lists)
    matrix = np.zeros((len(rows), len(labels)), bool)
    for row, given in enumerate(rows):
        matrix[row, [column[label] for label in given]] = True
    return matrix


def measure(
    corpus: Corpus, known: Sequence[str], scores: Array, given: list[list[str]] | None = None
) -> Array:
    """Micro AUC, macro AUC, micro average precision and micro F1 on the test set.

    A label that is not `known` scores zero. Without `given`, F1 is at the best threshold.
    """
    lists = [record["labels"] for record in corpus.test]
    labels = list(dict.fromkeys([*known, *(label for each in lists for label in each)]))
    truth, scores = (
        indicator(lists, labels),
        np.pad(scores, ((0, 0), (0, len(labels) - len(known)))),
    )
    precision, recall, _ = metrics.precision_recall_curve(truth.ravel(), scores.ravel())
    f1 = (2 * precision * recall / (precision + recall + 1e-12)).max()
    if given is not None:
        f1 = metrics.f1_score(truth.ravel(), indicator(given, labels).ravel())
    present = truth.any(0)
    return np.array(
        [
            metrics.roc_auc_score(truth.ravel(), scores.ravel()),
            metrics.roc_auc_score(truth[:, present], scores[:, present]),
            -np.diff(recall) @ precision[:-1],
            f1,
        ]
    )


def trained(corpus: Corpus, ids: Collection[str], **settings: Any) -> Annotator:
    annotator = Annotator(
        **{"label_names": corpus.label_names, "language": corpus.language} | settings
    )
    return annotator.fit(corpus.texts, corpus.labels(ids))


def measure_ours(corpus: Corpus, annotator: Annotator) -> Array:
    texts = [record["text"] for record in corpus.test]
    known = annotator.classes_.tolist()
    return measure(corpus, known, annotator.predict_proba(texts), annotator.predict(texts))


def figures(values: Iterable[float]) -> str:
    return " ".join(f"{value:.3f}".removeprefix("0") for value in values)


def row(*cells: Any) -> None:
    """One row of a Markdown table."""
    shown = (figures(cell) if isinstance(cell, np.ndarray) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles))
