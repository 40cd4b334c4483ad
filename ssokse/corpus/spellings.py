"""Look again at the texts that a corpus keeps, for what its stems leave out."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ssokse.corpus.corpus import Corpus, count_all
from ssokse.native.arrays import blocks
from ssokse.text.counter import TermCollector, TermCounter
from ssokse.text.scanner import NOTHING, Scanner
from ssokse.text.terms import SMALL, START, subwords

MOST = 60_000  # Pairs, or sub-words. Each costs a model 400 bytes.
LEAST_DOCUMENTS = 2


def commonest_words(corpus: Corpus) -> list[str]:
    """For each stem, the word that most often gives it."""
    analyser, (words, counts) = corpus.plain_analyser(), _words(corpus)
    documents = np.bincount(counts.indices, minlength=len(words)).tolist()
    by_stem = {analyser.stem(word): word for _, word in sorted(zip(documents, words, strict=True))}
    return list(map(by_stem.get, corpus.vocabulary, corpus.terms["word"].to_pylist()))


def common_pairs(corpus: Corpus) -> dict[str, int]:
    """Adjacent stems and stopwords, with how many of the texts hold each pair."""
    analyser, stems = corpus.plain_analyser(), set(corpus.vocabulary)
    codes = {"": NOTHING, "unknown word": NOTHING + 1, START: NOTHING + 2}

    def code(token: str) -> int:
        if not token.startswith(SMALL) and (token := analyser.stem(token)) not in stems:
            return codes["unknown word"]
        return codes.setdefault(token, len(codes))

    scanner, texts = (
        Scanner(lambda chunk: list(map(code, analyser.tokens(chunk)))),
        corpus.sample_texts(),
    )
    width, found = len(stems) + len(analyser.stopwords) + len(codes), []
    for block in blocks(len(texts), 2048):
        words, ends = scanner.scan(texts[block])
        text = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))[words != NOTHING]
        second = words[words != NOTHING].astype(np.int64)
        first = np.where(np.diff(text, prepend=-1), codes[START], np.roll(second, 1))
        known = np.minimum(first, second) > codes["unknown word"]
        found.append(np.unique(((text * width + first) * width + second)[known]) % width**2)
    pairs, documents = np.unique(np.concatenate(found), return_counts=True)
    common, tokens = documents >= LEAST_DOCUMENTS, list(codes)
    spelt = (f"{tokens[pair // width]} {tokens[pair % width]}" for pair in pairs[common].tolist())
    return _commonest(dict(zip(spelt, documents[common].tolist(), strict=True)))


def common_small_words(corpus: Corpus) -> dict[str, int]:
    """Stopwords, with how many of the texts hold each."""
    small = sorted(SMALL + word for word in corpus.plain_analyser().stopwords if " " not in word)
    counts, _ = count_all(TermCounter(corpus.plain_analyser(), small), corpus.sample_texts())
    documents = np.bincount(counts.indices, minlength=len(small)).tolist()
    return _commonest(dict(zip(small, documents, strict=True)))


def common_subwords(corpus: Corpus) -> dict[str, int]:
    """Runs of letters, with how many of the texts hold each."""
    words, counts = _words(corpus)
    columns: dict[str, int] = {}
    cells = [
        (row, columns.setdefault(part, len(columns)))
        for row, word in enumerate(words)
        for part in subwords(word)
    ]
    if not cells:
        return {}
    parts = csr_array((np.ones(len(cells)), np.transpose(cells)), (len(words), len(columns)))
    documents = Counter[int]()
    for block in blocks(counts.shape[0], 2048):
        documents.update(dict(enumerate(np.bincount((counts[block] @ parts).indices).tolist())))
    return _commonest({part: documents[column] for part, column in columns.items()})


def _words(corpus: Corpus) -> tuple[list[str], csr_array]:
    """The words of the texts before stemming, and their counts."""
    collector = TermCollector(replace(corpus.plain_analyser(), stemmer=None))
    counts, _ = count_all(collector, corpus.sample_texts())
    return list(collector.columns), counts


def _commonest(documents: dict[str, int]) -> dict[str, int]:
    order = sorted(documents, key=lambda term: (-documents[term], term))
    return {term: documents[term] for term in order[:MOST] if documents[term] >= LEAST_DOCUMENTS}
