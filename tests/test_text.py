import pickle
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssokse import UsageError
from ssokse.text import scan
from ssokse.text.analyser import Analyser, languages
from ssokse.text.scan import TermCounter

ENGLISH = Analyser.for_language("english")
AWKWARD = (
    "aZ09'’?!<=-_ \n\t\0\u00a0\u00ad\u200b\u200d\u0301\u0338\u0345éßİſＡ東京かか\u3099ｶﾞ한हिन्😀"
)
TEXTS = st.lists(
    st.text(st.characters(codec="utf-8"), max_size=40)
    | st.text(AWKWARD, max_size=30)
    | st.text("ab ", max_size=90)
    | st.text(
        "東京都かカー하\u11abไท\u0e48\u0e33\u3099ﾞ，。？’\u3000\u200b\ufe0f\uf900a'1", max_size=20
    ),
    max_size=6,
)


def counted(counter, texts):
    counts, unknown = counter.count(pa.array(["padding", *texts], pa.string())[1:])
    terms = list(counter.columns)
    return [
        Counter({terms[n]: v for n, v in enumerate(row) if v}) for row in counts.toarray()
    ], unknown


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("english", "The ponies were running", ["poni", "run"]),
        ("english", "patient’s DON’T", ["patient"]),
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


SHARED = TermCounter(ENGLISH)  # Its cache carries over from one example to the next.


@settings(max_examples=500)
@given(TEXTS)
def test_the_scan_equals_the_analyser(texts):
    assert counted(SHARED, texts)[0] == [Counter(ENGLISH.terms(text)) for text in texts]


@given(TEXTS)
def test_terms_outside_the_vocabulary_are_counted_apart(texts):
    terms = [ENGLISH.terms(text) for text in texts]
    vocabulary = sorted({term for each in terms for term in each})[::2]
    found, unknown = counted(TermCounter(ENGLISH, vocabulary), texts)
    assert found == [Counter(t for t in each if t in vocabulary) for each in terms]
    assert unknown.tolist() == [sum(t not in vocabulary for t in each) for each in terms]


def test_endless_new_tokens_leave_the_cache_bounded_and_right(monkeypatch):
    monkeypatch.setattr(scan, "_MIN_SLOTS", 16)
    monkeypatch.setattr(scan, "_MAX_SLOTS", 64)
    counter = TermCounter(ENGLISH, ["refund"])
    for size in [5, 20, 500, 20] * 5:
        text = " ".join(f"a-long-shared-prefix{size}x{n}".replace("-", "") for n in range(size))
        found, unknown = counted(counter, [text + " refunds"])
        assert (found, unknown.tolist()) == ([{"refund": 1}], [size])
        assert len(counter._slots) <= 64
