"""Count the terms of texts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled
from ssokse.text import terms
from ssokse.text.analyser import Analyser, is_unspaced
from ssokse.text.pairs import PairTable
from ssokse.text.scanner import NOTHING, UNKNOWN, Codes, Scanner
from ssokse.text.serials import NO_FILTER, digit_filter
from ssokse.text.terms import SMALL, START, Kind, Pieces

# A term's code is its column plus FIRST. The codes below are bins, which never enter a row.
FIRST = UNKNOWN + 1


class TermCounter:
    """Turns texts into rows of counts over a vocabulary. Not thread-safe."""

    def __init__(self, analyser: Analyser, vocabulary: Sequence[str]) -> None:
        self._analyser, self._width = analyser, len(vocabulary)
        self._codes = {term: code for code, term in enumerate(vocabulary, FIRST)}
        kinds = terms.kinds_of(vocabulary)
        self._pieces = Pieces([vocabulary[n] for n in np.flatnonzero(kinds == Kind.PIECE).tolist()])
        self._has_subwords = Kind.SUBWORD in kinds
        self._pairs = self._pair_table(vocabulary, kinds) if Kind.PAIR in kinds else None
        # Any word may have a known sub-word.
        known = (
            NO_FILTER if self._has_subwords else digit_filter([*vocabulary, *analyser.stopwords])
        )
        self._scanner = Scanner(self._codes_of, known)

    def count(self, texts: pa.Array) -> tuple[csr_array, Array]:
        """The counts (texts x terms), and how many words of each text have no stem there."""
        codes = self._scanner.scan(self._analyser.visible(texts))
        return tally(self._pairs.add_pairs(codes) if self._pairs else codes, self._width)

    def places(self, texts: pa.Array, rows: Array, terms: Array) -> pa.Array:
        """For each (row, term), the first chunk of that text that gives it. None gives a pair."""
        return self._scanner.find(self._analyser.visible(texts), rows, terms + FIRST)

    def spellings(self, text: str) -> Iterator[tuple[int, str]]:
        """The slow definition: the column of each term of a text, beside the words that gave it."""
        words = [(START, 0, 0)]
        for token, start, end in self._analyser.spans(text):
            word, *parts = self._terms_of(token)
            words.append((word, start, end))
            for term in word, *parts:
                if FIRST <= self._codes.get(term, NOTHING) < FIRST + self._width:
                    yield self._codes[term] - FIRST, text[start:end]
        for (first, start, _), (second, _, end) in pairwise(words):
            if code := self._codes.get(f"{first} {second}"):
                yield code - FIRST, text[start:end].strip()

    def _terms_of(self, token: str) -> list[str]:
        """The stem or the marked stopword, and then any parts of the word."""
        if token.startswith(SMALL):
            return [token]
        found = [self._analyser.stem(token)]
        if found[0] not in self._codes:
            if token.isupper() and token.lower() in self._analyser.stopwords:
                return [SMALL + token.lower()]  # No acronym of this corpus, so just shouting.
            # Codes, hashes and numbers have no meaning to find, and would be slow to cut.
            if self._pieces and not any(map(str.isdigit, token)):
                found += (
                    self._pieces.terms[n] for n in self._pieces.cut(token, is_unspaced(token))
                )
        return found + terms.subwords(token) if self._has_subwords else found

    def _codes_of(self, chunk: str) -> list[int]:
        codes = []
        for token in self._analyser.tokens(chunk):
            word, *parts = self._terms_of(token)
            if not word.startswith(SMALL):
                codes.append(self._codes.get(word, UNKNOWN))
            elif word in self._codes:
                codes.append(self._codes[word])
            elif self._pairs:
                codes.append(self._other_stopword)
            codes += filter(None, map(self._codes.get, parts))
        return codes

    def _pair_table(self, vocabulary: Sequence[str], kinds: Array) -> PairTable:
        """The stopwords of pairs, and the start of a text, get codes past the last column's."""
        pairs = {}
        for column in np.flatnonzero(kinds == Kind.PAIR).tolist():
            halves = vocabulary[column].split(" ")
            first, second = (self._codes.setdefault(x, len(self._codes) + FIRST) for x in halves)
            pairs[first, second] = column + FIRST
        start = self._codes.setdefault(START, len(self._codes) + FIRST)
        self._other_stopword = len(self._codes) + FIRST
        is_word = np.ones(self._other_stopword + 1, bool)
        is_word[NOTHING], is_word[FIRST : FIRST + self._width] = (
            False,
            np.isin(kinds, [Kind.STEM, Kind.SMALL_WORD]),
        )
        return PairTable(pairs, is_word, start, FIRST + self._width)


class TermCollector:
    """Counts with no vocabulary: each new stem gets the next column. Not thread-safe."""

    def __init__(self, analyser: Analyser) -> None:
        self._analyser, self._scanner = analyser, Scanner(self._codes_of)
        self.columns: dict[str, int] = {}
        self.words: list[str] = []  # For each stem, the first of its words in the alphabet.

    def count(self, texts: pa.Array) -> tuple[csr_array, Array]:
        codes = self._scanner.scan(self._analyser.visible(texts))
        return tally(codes, len(self.columns))

    def _codes_of(self, chunk: str) -> list[int]:
        return [self._add(word) + FIRST for word in self._analyser.words(chunk)]

    def _add(self, word: str) -> int:
        column = self.columns.setdefault(self._analyser.stem(word), len(self.columns))
        if column == len(self.words):
            self.words.append(word)
        elif word < self.words[column]:
            self.words[column] = word
        return column


def tally(codes: Codes, width: int) -> tuple[csr_array, Array]:
    """Rows of counts, and each row's number of unknown words."""
    *rows, unknown = _tally(*codes, width)
    return csr_array(tuple(rows), shape=(len(codes.ends), width)), unknown


@compiled
def _tally(codes: Array, ends: Array, width: int) -> tuple[Array, ...]:
    counts, columns = np.empty(len(codes) + 1, np.float32), np.empty(len(codes) + 1, np.int32)
    starts, unknown = np.zeros(len(ends) + 1, np.int32), np.empty(len(ends), np.int32)
    seen, size = np.zeros(width + FIRST, np.int32), np.uint64(0)
    done = 0
    for row in range(len(ends)):
        seen[:FIRST] = 1  # A bin is never new.
        first = size
        for code in codes[done : ends[row]].view(np.uint32):
            columns[size] = code  # Always written and kept only if new, as a branch would be slow.
            size += np.uint64(seen[code] == 0)
            seen[code] += 1
        for place in range(first, size):
            code = np.uint32(columns[place])
            counts[place], columns[place] = seen[code], code - FIRST
            seen[code] = 0
        starts[row + 1], unknown[row] = size, seen[UNKNOWN] - 1
        done = ends[row]
    return counts[:size], columns[:size], starts, unknown
