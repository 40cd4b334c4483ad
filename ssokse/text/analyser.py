"""The one definition of how text becomes terms."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import regex
import Stemmer

from ssokse.text.languages import stemmer_of, stopwords_of
from ssokse.text.markup import visible_text
from ssokse.text.terms import SMALL

MAX_WORD_LENGTH = 64  # Longer runs are hashes or encoded blobs, not words.

# These scripts put no spaces between words, or in Korean none before a word's particles, so
# overlapping pairs of characters stand in.
_UNSPACED = (
    r"[[\p{L}\p{Nl}]&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\uac00-\ud7a3]]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*"
_WORD_ENDS = rf"(?![{_LETTER}\p{{M}}'+#&])"
# C++, then R&D, C# and A+.
_WITH_SYMBOL = rf"{_WORD}\+\+|(?i:[a-z]{{1,2}}(?:&[a-z]{{1,2}}|[#+])){_WORD_ENDS}"
_PLAIN = rf"{_WORD}(?:'{_WORD})*|[?!\p{{Extended_Pictographic}}]"
_TOKEN = {
    rules: regex.compile(rf"(?V1)({spaced})|({_UNSPACED}[{_UNSPACED}\p{{M}}]*)")
    for rules, spaced in [(1, _PLAIN), (2, f"{_WITH_SYMBOL}|{_PLAIN}")]
}
_ACRONYM = regex.compile(rf"(?V1)(?<![{_LETTER}\p{{M}}'&])[A-Z]{{2,3}}{_WORD_ENDS}")
_UNSPACED_START = regex.compile(f"(?V1){_UNSPACED}").match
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
    parting = (each for each in marks if words(f"a{each}b a{each}") == ["a", "b", "a"])
    return letters, list(parting)


@dataclass(frozen=True)
class Analyser:
    """Folds, splits, drops stopwords and stems. A model stores these fields."""

    stemmer: str | None
    stopwords: frozenset[str]
    # A model keeps the rules that it was trained under, so never change a set of them: add one.
    # 2 added negations such as "isn't", acronyms such as "IT", and names such as "C++".
    rules: int = 2
    html: bool = False  # Whether texts are HTML, of which only what a browser shows is read.

    @classmethod
    def for_language(cls, language: str, html: bool = False) -> "Analyser":
        return cls(stemmer_of(language), frozenset(map(fold, stopwords_of(language))), html=html)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Analyser":
        """Format 1 had neither `rules` nor `html`."""
        stopwords = frozenset(fields["stopwords"])
        return cls(fields["stemmer"], stopwords, fields.get("rules", 1), fields.get("html", False))

    def to_json(self) -> dict[str, Any]:
        return self.__getstate__() | {"stopwords": sorted(self.stopwords)}

    def __getstate__(self) -> dict[str, Any]:
        """All but the stemmer's C object."""
        return {name: getattr(self, name) for name in ("stemmer", "stopwords", "rules", "html")}

    def visible(self, texts: pa.Array) -> pa.Array:
        """The texts as they are to be read. Every other method takes them so."""
        return visible_text(texts) if self.html else texts

    def tokens(self, text: str) -> list[str]:
        """The words in order, with a mark before each stopword."""
        # The scan mostly asks about one plain word, for which the patterns are most of the cost.
        if text.isascii() and text.isalnum() and not text.isupper():
            return self._word(text.lower())
        tokens, start = [], 0
        for capitals in _ACRONYM.finditer(text) if self.rules >= 2 else ():
            if capitals[0].lower() in self.stopwords:
                tokens += [*self._folded_tokens(text[start : capitals.start()]), capitals[0]]
                start = capitals.end()
        return tokens + self._folded_tokens(text[start:])

    def words(self, text: str) -> list[str]:
        return [token for token in self.tokens(text) if not token.startswith(SMALL)]

    def stem(self, word: str) -> str:
        return (self.stemmer and self._stemmer.stemWord(word)) or word

    def terms(self, text: str) -> list[str]:
        return list(map(self.stem, self.words(text)))

    def spans(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each token, with the start and the end of its spelling in the text."""
        for match in _TOKEN[self.rules].finditer(_APOSTROPHE.sub("'", text)):
            for place, token in enumerate(self.tokens(match[0])):
                start = match.start() + place if match[2] else match.start()
                yield token, start, start + len(token) if match[2] else match.end()

    @cached_property
    def _stemmer(self) -> Any:
        return Stemmer.Stemmer(self.stemmer, 0)

    def _folded_tokens(self, text: str) -> list[str]:
        tokens: list[str] = []
        for word, unspaced in _TOKEN[self.rules].findall(fold(text)):
            tokens += (
                map(str.__add__, unspaced, unspaced[1:] or [""]) if unspaced else self._word(word)
            )
        return tokens

    def _word(self, word: str) -> list[str]:
        if len(word) > MAX_WORD_LENGTH:
            return []
        if self.rules >= 2 and (word.endswith("n't") or word == "cannot"):
            return ["not"]
        if "'" in word and word not in self.stopwords:
            word = _ELISION.sub("", word.removesuffix("'s"))
        return [SMALL + word if word in self.stopwords else word]


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED_START(word))
