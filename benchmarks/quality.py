"""Default settings beside the peers, at three shares of labels on each corpus.

Each peer's figure is the best of its settings on the test set, and its F1 is at the best
threshold there. Ours come from one run, with its own thresholds.
"""

import tempfile
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import corpora, peers
from benchmarks.corpora import Corpus, header, row
from ssokse.evaluation.calibration import calibration_error, contending
from ssokse.native.arrays import Array

LOGISTIC: list[dict[str, Any]] = [{"C": 3}, {"C": 20}, {"C": 3, "class_weight": "balanced"}]


class Peers:
    def __init__(self, corpus: Corpus, vectoriser: Any) -> None:
        self.corpus, self.tests = corpus, [record["text"] for record in corpus.test]
        self.tfidf = vectoriser.fit_transform(corpus.texts), vectoriser.transform(self.tests)

    @cached_property
    def lsa(self) -> tuple[Array, Array]:
        axes = peers.lsa()
        return axes.fit_transform(self.tfidf[0]), axes.transform(self.tfidf[1])

    def logistic(self, features: tuple[Any, Any], ids: Collection[str]) -> Array:
        rows, lists, labels = self._labelled(ids)
        truth = corpora.indicator(lists, labels)
        fits = (peers.logistic(features[0][rows], truth, **options) for options in LOGISTIC)
        scores = (peers.probabilities(features[1], *fit) for fit in fits)
        return np.max([corpora.measure(self.corpus, labels, each) for each in scores], 0)

    def fasttext(self, ids: Collection[str]) -> Array:
        rows, lists, labels = self._labelled(ids)
        texts, results = self.corpus.texts, []
        column = {f"__label__{label}": n for n, label in enumerate(labels)}
        for epochs in (5, 25) if len(rows) > 5000 else (25, 100):
            with tempfile.TemporaryDirectory() as folder:
                model = peers.train_fasttext([texts[n] for n in rows], lists, Path(folder), epochs)
            scores = np.zeros((len(self.tests), len(labels)))
            found = model.f.multilinePredict(
                [peers.clean(t) + "\n" for t in self.tests], -1, 0, "strict"
            )
            for document, (names, values) in enumerate(zip(*found, strict=True)):
                scores[document, [column[name] for name in names]] = values
            results.append(corpora.measure(self.corpus, labels, scores))
        return np.max(results, 0)

    def _labelled(self, ids: Collection[str]) -> tuple[list[int], list[list[str]], list[str]]:
        kept = {n: each for n, each in enumerate(self.corpus.labels(ids)) if each is not None}
        return list(kept), list(kept.values()), sorted({x for each in kept.values() for x in each})


def main() -> None:
    parser = corpora.arguments(__doc__, corpora.NAMES)
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    parser.add_argument("--no-halves", action="store_true")
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    titles = "Corpus", "Share", "ssokse", "Calibration error", "Untagged", "With half the labels"
    header(*titles, *([] if given.no_peers else ["TF-IDF + LR", "LSA + LR", "fastText"]))
    for name in given.corpora:
        corpus = corpora.load(given.data, name)
        corpus = corpus.development() if given.development else corpus
        rivals = None if given.no_peers else Peers(corpus, peers.tfidf())
        for share in corpus.shares:
            ids = corpus.masks[share]
            halves = [] if float(share) > 0.1 or given.no_halves else [ids[::2], ids[1::2]]
            halved = [
                corpora.measure_ours(corpus, corpora.trained(corpus, half)) for half in halves
            ]
            cells = [*ours(corpus, ids), np.mean(halved, 0) if halved else ""]
            if rivals:
                cells += [
                    rivals.logistic(rivals.tfidf, ids),
                    rivals.logistic(rivals.lsa, ids),
                    rivals.fasttext(ids),
                ]
            row(name, share, *cells)


def ours(corpus: Corpus, ids: Collection[str]) -> tuple[Array, str, str]:
    annotator, texts = corpora.trained(corpus, ids), [record["text"] for record in corpus.test]
    labels = annotator.classes_.tolist()
    truth = corpora.indicator(
        ([x for x in r["labels"] if x in labels] for r in corpus.test), labels
    )
    scores, predicted = annotator.predict_proba(texts), annotator.predict(texts)
    counted = contending(scores, corpora.indicator(predicted, labels) > 0)
    error = calibration_error(truth[counted], scores[counted])
    bare = np.mean([not given for given in predicted])
    return corpora.measure_ours(corpus, annotator), f"{error:.4f}", f"{bare:.1%}"


if __name__ == "__main__":
    main()
