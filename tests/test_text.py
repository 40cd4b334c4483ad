import pickle
import unicodedata
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssokse import UsageError
from ssokse.text import scanner
from ssokse.text import terms as spelling
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCollector, TermCounter
from ssokse.text.language_check import is_multilingual, language_warning
from ssokse.text.languages import languages

ENGLISH = Analyser.for_language("english")
AWKWARD = (
    "aZ09'’?!<=-_ \n\t\0\u00a0\u00ad\u200b\u200d\u0301\u0338\u0345éßİſＡ東京かか\u3099ｶﾞ한हिन्😀"
)
TEXTS = st.lists(
    st.text(st.characters(codec="utf-8"), max_size=40)
    | st.text(AWKWARD, max_size=30)
    | st.text("ab ", max_size=90)
    | st.text("ITitc+#&' の＋＆\u00ad", max_size=14)
    | st.text(
        "東京都かカー하\u11abไท\u0e48\u0e33\u3099ﾞ，。？’\u3000\u200b\ufe0f\uf900a'1", max_size=20
    ),
    max_size=6,
)


def counted(counter, texts, vocabulary=None):
    counts, unknown = counter.count(pa.array(["padding", *texts], pa.string())[1:])
    terms = list(counter.columns) if vocabulary is None else vocabulary
    return [
        Counter({terms[n]: v for n, v in enumerate(row) if v}) for row in counts.toarray()
    ], unknown


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("english", "The ponies were running", ["poni", "run"]),
        ("english", "patient’s DON’T", ["patient", "not"]),
        ("english", "It is not working, no", ["not", "work", "no"]),
        ("german", "Es geht nicht", ["geht", "nicht"]),
        ("english", "IT told the WHO who it is", ["IT", "told", "WHO"]),
        ("english", "C, C++17, c# or R&D: A+", ["c", "c++", "17", "c#", "r&d", "a+"]),
        ("english", "order#12 x+y salt&pepper", ["order", "12", "x", "y", "salt", "pepper"]),
        ("english", "why\u00a0refund?", ["refund", "?"]),
        ("english", "co\u00adoperate", ["cooper"]),
        ("none", "The ponies", ["the", "ponies"]),
        ("none", "हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("none", "東京都。猫", ["東京", "京都", "猫"]),
        ("none", "iPhoneを買う", ["iphone", "を買", "買う"]),
        ("none", unicodedata.normalize("NFD", "Café"), ["café"]),
        ("none", unicodedata.normalize("NFD", "학교에 책"), ["학교", "교에", "책"]),
        ("german", "Die Häuser und Straßen", ["haus", "strass"]),
        ("french", "l’eau et les chevaux", ["eau", "cheval"]),
    ],
)
def test_terms(language, text, terms):
    assert Analyser.for_language(language).terms(text) == terms


def test_every_language_loads_and_survives_the_trip_to_a_worker():
    for language in languages():
        analyser = Analyser.for_language(language)
        before = analyser.terms("zebras")
        assert pickle.loads(pickle.dumps(analyser)).terms("zebras") == before != []
    with pytest.raises(UsageError, match="klingon"):
        Analyser.for_language("klingon")


SHARED = TermCollector(ENGLISH)  # Its cache carries over from one example to the next.


@settings(max_examples=500)
@given(TEXTS)
def test_the_scan_equals_the_analyser(texts):
    assert counted(SHARED, texts)[0] == [Counter(ENGLISH.terms(text)) for text in texts]


@given(TEXTS)
def test_terms_outside_the_vocabulary_are_counted_apart(texts):
    terms = [ENGLISH.terms(text) for text in texts]
    vocabulary = sorted({term for each in terms for term in each})[::2]
    found, unknown = counted(TermCounter(ENGLISH, vocabulary), texts, vocabulary)
    assert found == [Counter(t for t in each if t in vocabulary) for each in terms]
    assert unknown.tolist() == [
        sum(t not in vocabulary and t.lower() not in ENGLISH.stopwords - {t} for t in each)
        for each in terms
    ]


def test_endless_new_tokens_leave_the_cache_bounded_and_right(monkeypatch):
    monkeypatch.setattr(scanner, "_MIN_SLOTS", 16)
    monkeypatch.setattr(scanner, "_MAX_SLOTS", 64)
    counter = TermCounter(ENGLISH, ["refund"])
    for size in [5, 20, 500, 20] * 5:
        text = " ".join(f"alongsharedprefixé{size}x{n}" for n in range(size))
        found, unknown = counted(counter, [text + " refunds"], ["refund"])
        assert (found, unknown.tolist()) == ([{"refund": 1}], [size])
        assert len(counter._scanner._slots) <= max(64, 4 * size)


def test_chunks_of_several_terms_survive_the_cache_growing(monkeypatch):
    monkeypatch.setattr(scanner, "_MIN_SLOTS", 16)
    words = [f"q{a}{b}z" for a in "bcdfgh" for b in "bcdfgh"]
    chunks = [f"{a}—{b}" for a in words for b in words[:5]]  # The dash is no ASCII separator.
    counter = TermCounter(ENGLISH, words)
    for size in 5, 12, 40, 180:
        text = " ".join(chunks[:size])
        assert counted(counter, [text], words)[0] == [Counter(ENGLISH.terms(text))]


@given(st.lists(st.text("07aesIT'+ ", max_size=70), max_size=5), st.sampled_from(languages()))
def test_words_that_are_told_by_their_digits_count_as_the_analyser_says(texts, language):
    analyser = Analyser.for_language(language)
    terms = [analyser.terms(text) for text in texts]
    vocabulary = sorted({term for each in terms for term in each})[::2]
    found, _ = counted(TermCounter(analyser, vocabulary), texts, vocabulary)
    assert found == [Counter(t for t in each if t in vocabulary) for each in terms]


WORDS = ["the", "The", "not", "parcel", "parcels", "late", "IT", "unseen", "東京都", "?", "\n"]


@given(st.lists(st.lists(st.sampled_from(WORDS)).map(" ".join), max_size=5), st.randoms())
def test_pairs_subwords_and_pieces_equal_their_definition(texts, random):
    def tokens(text):
        return [t if t[0] == "_" else ENGLISH.stem(t) for t in ENGLISH.tokens(text)]

    stems = ["parcel", "not", "late", "IT", "東京"]
    known = [*stems, "_the", "^"]
    pairs = {f"{a} {b}" for text in texts for a, b in pairwise(["^", *tokens(text)])}
    pairs = sorted(pair for pair in pairs if set(pair.split()) <= set(known))
    parts = [
        "#▁un",
        "#seen",
        "#▁uns",
        "#een",
        "#都",
        "#▁par",
        "_the",
        *spelling.subwords("parcels"),
    ]
    vocabulary = stems + random.sample(pairs + parts, len(pairs + parts) * 2 // 3)
    counter = TermCounter(ENGLISH, vocabulary)
    found, unknown = counted(counter, texts, vocabulary)
    assert found == [Counter(vocabulary[n] for n, _ in counter.spellings(text)) for text in texts]
    for text, each, missed in zip(texts, found, unknown, strict=True):
        adjacent = Counter(map(" ".join, pairwise(["^", *tokens(text)])))
        assert all(each[pair] == adjacent[pair] for pair in set(pairs) & set(vocabulary))
        assert missed == sum(term not in stems for term in ENGLISH.terms(text))
        assert not each["#▁par"]  # Only a word that the corpus lacks is cut into pieces.


GERMAN, FRENCH = "Das ist nicht der Preis, den ich bezahlt habe", "Je ne sais pas où est mon colis"
PLAIN = "Where is the parcel that I have paid for?"


@pytest.mark.parametrize(
    ("texts", "language", "advice"),
    [
        ([PLAIN] * 9 + [GERMAN], "english", None),
        (["parcel late refund"] * 9, "english", None),
        ([GERMAN] * 9, "english", "pass --language german"),
        ([GERMAN] * 9, "none", None),
        ([PLAIN] * 9, "finnish", "pass --language english"),
        (["荷物がまだ届きません"] * 9, "english", "pass --language japanese"),
        ([PLAIN, GERMAN, FRENCH] * 3, "english", "pass --language none"),
    ],
)
def test_a_wrong_language_is_pointed_out(texts, language, advice):
    warning = language_warning(texts, language)
    assert warning.endswith(advice) if advice else warning is None


def test_a_corpus_is_multilingual_if_a_quarter_is_in_other_languages():
    assert is_multilingual([PLAIN, PLAIN, GERMAN, "荷物がまだ届きません"] * 3)
    assert not is_multilingual([GERMAN] * 9 + [PLAIN])
    assert not is_multilingual(["parcel late refund"] * 9)
