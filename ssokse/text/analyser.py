"""The one definition of how text becomes terms."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex
import Stemmer
import stopwords

from ssokse.errors import UsageError

MAX_WORD_LENGTH = 64  # Longer runs are hashes or encoded blobs, not words.

# These scripts put no spaces between words, or in Korean none before a word's particles, so
# overlapping pairs of characters stand in.
_UNSPACED = (
    r"[[\p{L}\p{Nl}]&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\uac00-\ud7a3]]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*"
_TOKEN = regex.compile(
    rf"(?V1)({_WORD}(?:'{_WORD})*|[?!\p{{Extended_Pictographic}}])"
    rf"|({_UNSPACED}[{_UNSPACED}\p{{M}}]*)"
)
_INVISIBLE = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}--\u200b]")
_APOSTROPHE = regex.compile("[\u2018\u2019\u02bc]")
# French, Italian and Catalan glue an article to its noun: l'eau.
_ELISION = regex.compile(r"^(?:[cdjlmnst]|qu|[dn]ell|[ds]?all|sull|un)'")


def fold(text: str) -> str:
    """Erase the differences that a reader does not see as different words."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    # Folding the Turkish dotted capital leaves a second dot on the i.
    return unicodedata.normalize("NFKC", _APOSTROPHE.sub("'", text).replace("i\u0307", "i"))


def plain_characters() -> tuple[list[str], list[str]]:
    """Of the three-byte characters: unspaced letters that folding keeps, and mere punctuation."""
    everything = "".join(map(chr, [*range(0x800, 0xD800), *range(0xE000, 0x10000)]))
    letters = [
        each for each in regex.findall(f"(?V1){_UNSPACED}", everything) if fold(each) == each
    ]
    marks, words = regex.findall(r"[\p{P}\p{Z}]", everything), Analyser(None, frozenset()).words
    return letters, [each for each in marks if words(f"a{each}b") == ["a", "b"]]


def languages() -> list[str]:
    stemmers = set(Stemmer.algorithms()) - {"porter", "dutch_porter"}
    return [*sorted(stemmers | {"chinese", "japanese", "korean", "thai"}), "none"]


@dataclass(frozen=True)
class Analyser:
    """Folds, splits, drops stopwords and stems. A model stores these fields."""

    stemmer: str | None
    stopwords: frozenset[str]

    @classmethod
    def for_language(cls, language: str) -> "Analyser":
        if language not in languages():
            raise UsageError(f"unknown language {language!r}; use one of {', '.join(languages())}")
        stemmer = {"english": "porter"}.get(language, language)
        return cls(
            stemmer if stemmer in Stemmer.algorithms() else None,
            frozenset(fold(word) for word in stopwords.safe_get_stopwords(language) if word),
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Analyser":
        return cls(fields["stemmer"], frozenset(fields["stopwords"]))

    def to_json(self) -> dict[str, Any]:
        return {"stemmer": self.stemmer, "stopwords": sorted(self.stopwords), "rules": 1}

    def __getstate__(self) -> dict[str, Any]:
        return {"stemmer": self.stemmer, "stopwords": self.stopwords}  # Not the C stemmer.

    @cached_property
    def _stemmer(self) -> Any:
        return Stemmer.Stemmer(self.stemmer, 0)

    def words(self, text: str) -> list[str]:
        words: list[str] = []
        text = fold(text)
        # The scan mostly asks about one plain word, for which the pattern is half the cost.
        for word, unspaced in (
            [(text, "")] if text.isascii() and text.isalnum() else _TOKEN.findall(text)
        ):
            if unspaced:
                words += map(str.__add__, unspaced, unspaced[1:] or [""])
            elif len(word) <= MAX_WORD_LENGTH and word not in self.stopwords:
                if "'" in word:
                    word = _ELISION.sub("", word.removesuffix("'s"))
                    if word in self.stopwords:
                        continue
                words.append(word)
        return words

    def stem(self, word: str) -> str:
        return (self.stemmer and self._stemmer.stemWord(word)) or word

    def terms(self, text: str) -> list[str]:
        return list(map(self.stem, self.words(text)))

    def spellings(self, text: str) -> Iterator[tuple[str, str]]:
        """Each term beside the word that gave it, as the text spells it."""
        for match in _TOKEN.finditer(_APOSTROPHE.sub("'", text)):
            for term in self.terms(match[0]):
                yield term, text[match.start() : match.end()] if match[1] else term
