"""Notice texts that are in several languages, or not in the one that the analyser was made for."""

from collections import Counter
from collections.abc import Sequence

import regex

from ssokse.text.analyser import Analyser
from ssokse.text.languages import languages

TEXTS = 300  # Enough to tell a quarter of a corpus from none of it.
OTHER_SHARE = 0.25
_SCRIPTS = {  # In this order, since Japanese has Chinese characters too.
    "japanese": r"[\p{Hiragana}\p{Katakana}]",
    "korean": r"\p{Hangul}",
    "chinese": r"\p{Han}",
    "thai": r"\p{Thai}",
}


def is_multilingual(texts: Sequence[str]) -> bool:
    votes = _votes(texts, "none")
    return votes.total() - max(votes.values(), default=0) >= OTHER_SHARE * max(votes.total(), 1)


def language_warning(texts: Sequence[str], language: str) -> str | None:
    if language == "none":
        return None
    votes = _votes(texts, language)
    ours, total = votes.pop(language, 0), min(len(texts), TEXTS)
    if not votes or votes.total() < OTHER_SHARE * total:
        return None
    other, count = votes.most_common(1)[0]
    mixed = ours + votes.total() - count >= OTHER_SHARE * total
    advice = "for several languages, pass --language none" if mixed else f"pass --language {other}"
    return (
        f"{count / total:.0%} of the texts look {other.title()}, not {language.title()}; {advice}"
    )


def _votes(texts: Sequence[str], language: str) -> Counter[str]:
    """Each text votes for its script, or for the language whose stopwords it has most of."""
    stopwords = {each: Analyser.for_language(each).stopwords for each in languages()}
    split, votes = Analyser(None, frozenset()).words, Counter[str]()
    for text in texts[:TEXTS]:
        words = set(split(text))
        hits = {each: len(words & listed) for each, listed in stopwords.items()}
        best = max(hits, key=hits.__getitem__)
        if script := next(
            (k for k, v in _SCRIPTS.items() if len(regex.findall(v, text)) > 3), None
        ):
            votes[script] += 1
        elif hits[best] >= 2:
            votes[best if hits[best] > 2 * hits[language] else language] += 1
    return votes
