"""Each language's stemmer and stopwords."""

import Stemmer
import stopwords

from ssokse.errors import UsageError

# Stopword lists hold these, but "not working" is not "working".
_NEGATIONS = {
    "arabic": "لا لم لن ليس",
    "catalan": "no ni sense mai",
    "czech": "ne není bez",
    "danish": "ikke ingen uden aldrig",
    "dutch": "niet geen niets zonder nooit",
    "english": "no nor not",
    "finnish": "ei en et emme ette eivät",
    "french": "ne pas non sans ni jamais aucun aucune",
    "german": "nicht nichts kein keine keinem keinen keiner keines ohne nie",
    "greek": "δεν μη μην",
    "hindi": "न नहीं",
    "hungarian": "nem ne sem nincs nélkül",
    "indonesian": "tidak tak bukan belum tanpa",
    "irish": "ní nach gan",
    "italian": "non né senza mai",
    "lithuanian": "ne nė be",
    "norwegian": "ikke ikkje ingen uten aldri",
    "polish": "nie bez",
    "portuguese": "não nem sem nunca",
    "romanian": "nu nici fără",
    "russian": "не нет ни без нельзя никогда",
    "spanish": "no ni sin nada nunca",
    "swedish": "inte icke ej ingen utan",
    "turkish": "değil yok hiç",
}


def languages() -> list[str]:
    stemmers = set(Stemmer.algorithms()) - {"porter", "dutch_porter"}
    return [*sorted(stemmers | {"chinese", "japanese", "korean", "thai"}), "none"]


def stemmer_of(language: str) -> str | None:
    """The name of its Snowball algorithm, if it has one."""
    if language not in languages():
        raise UsageError(f"unknown language {language!r}; use one of {', '.join(languages())}")
    stemmer = "porter" if language == "english" else language
    return stemmer if stemmer in Stemmer.algorithms() else None


def stopwords_of(language: str) -> set[str]:
    listed = set(filter(None, stopwords.safe_get_stopwords(language)))
    return listed - set(_NEGATIONS.get(language, "").split())
