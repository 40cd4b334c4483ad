"""A taught model beside an untaught one and MiniLM with logistic regression, from few labels.

The peer's figure is at the best of its settings on the test set. Ours come from one run each.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import corpora, peers
from benchmarks.corpora import Corpus, header, row
from ssokse import DataError
from ssokse.native.arrays import Array, unit
from ssokse.teacher.teacher import Teacher, open_teacher
from ssokse.teacher.word_cache import Tokens

MIXED = "sib200-mixed"
MASKS = {
    **{f"sib200-{language}": ("40", "200") for language in ("eng", "deu", "fin", "jpn", "mixed")},
    "nlupp-banking": ("100", "500"),
    "banking77": ("385", "1000"),
    "tib-domains-en": ("100", "1000"),
    **dict.fromkeys(["ohsumed", "goemotions", "cooking", "reuters21578"], ("0.01", "0.1")),
}
PEER_C = (3, 30, 300)


class MiniLM:
    """The frozen teacher's vectors, as five lines of Sentence Transformers would give them."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.teacher = corpus, open_teacher("auto", corpus.language)
        self.tests = self.embed([record["text"] for record in corpus.test])

    def embed(self, texts: list[str]) -> Array:
        assert self.teacher
        return unit(self.teacher.embed(texts))

    def average_precision(self, ids: Collection[str]) -> float:
        kept = set(ids)
        records = [record for record in self.corpus.train if record["id"] in kept]
        features, lists = self.embed([r["text"] for r in records]), [r["labels"] for r in records]
        labels, found = sorted({label for each in lists for label in each}), []
        for c in PEER_C:
            if all(len(each) == 1 for each in lists):
                fitted = LogisticRegression(C=c, max_iter=300).fit(features, np.ravel(lists))
                scores = fitted.predict_proba(self.tests)
            else:
                fit = peers.logistic(features, corpora.indicator(lists, labels), C=c)
                scores = peers.probabilities(self.tests, *fit)
            found.append(corpora.measure(self.corpus, labels, scores)[2])
        return max(found)


def remember_vectors() -> None:
    """A text's vector never varies, so one corpus's trainings need ask for it only once."""
    real, known = Teacher.embed_tokens, dict[tuple[int | str, ...], Array]()

    def embed_tokens(teacher: Teacher, tokens: Tokens) -> Array:
        keys = [(teacher.checkpoint.name, *ids) for ids in tokens]
        new = {key: ids for key, ids in zip(keys, tokens, strict=True) if key not in known}
        known.update(zip(new, real(teacher, list(new.values())), strict=True))
        return np.array([known[key] for key in keys], np.float32).reshape(-1, teacher.width)

    Teacher.embed_tokens = embed_tokens


def in_four_languages(data: Path) -> Corpus:
    """SIB-200 is parallel, so each sentence can be taken from another language in turn."""
    parts = [corpora.load(data, f"sib200-{language}") for language in ("eng", "deu", "fin", "jpn")]
    texts = [{r["id"]: r["text"] for r in part.train + part.test} for part in parts]
    train, test = (
        [record | {"text": texts[n % 4][record["id"]]} for n, record in enumerate(records)]
        for records in (parts[0].train, parts[0].test)
    )
    return replace(parts[0], name=MIXED, train=train, test=test)


def from_names(corpus: Corpus, teacher: str | None) -> Array | str:
    """How often the best label is right, with no labelled document."""
    try:
        annotator = corpora.trained(corpus, [], teacher=teacher)
    except DataError:  # No word of a name is in the corpus.
        return "refused"
    best = annotator.predict_proba([record["text"] for record in corpus.test]).argmax(1)
    pairs = zip(annotator.classes_[best], corpus.test, strict=True)
    return np.array([np.mean([label in record["labels"] for label, record in pairs])])


def main() -> None:
    parser = corpora.arguments(__doc__, list(MASKS))
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--all-labels", action="store_true", help="label every training document")
    given = parser.parse_args()
    remember_vectors()
    header("Corpus", "Labelled", "With a teacher", "Without", "MiniLM + LR")
    for name in given.corpora:
        corpus = in_four_languages(given.data) if name == MIXED else corpora.load(given.data, name)
        corpus = corpus.development() if given.development else corpus
        masks = {mask: corpus.masks[mask] for mask in MASKS[name]}
        if given.all_labels:
            masks = {"all": [record["id"] for record in corpus.train]}
        elif corpus.label_names:
            row(name, 0, from_names(corpus, "auto"), from_names(corpus, None), "")
        peer = None if given.no_peers else MiniLM(corpus)
        for ids in masks.values():
            both = (corpora.trained(corpus, ids, teacher=teacher) for teacher in ("auto", None))
            cells = [corpora.measure_ours(corpus, each)[2:] for each in both]
            row(name, len(ids), *cells, np.array([peer.average_precision(ids)]) if peer else "")


if __name__ == "__main__":
    main()
