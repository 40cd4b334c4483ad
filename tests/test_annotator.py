import pickle
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from ssokse import Annotator, DataError, UsageError
from ssokse.evaluation.calibration import calibration_error

from .helpers import NAMES, TEST, TRAIN, labels, texts, topics

QUICK = {"language": "none", "budget": 150, "rank": 20, "lambda3": 0.2, "steps": 40}
HELD_OUT = topics(1500, labelled=1500, seed=99)
TRUTH = MultiLabelBinarizer().fit_transform(labels(HELD_OUT))


def fitted(records, **settings):
    return Annotator(**QUICK | settings).fit(texts(records), labels(records))


@pytest.fixture(scope="module")
def on_topics():
    return fitted(topics(1500, labelled=500))


def test_it_tags_unseen_documents_best_first(annotator):
    assert annotator.score(texts(TEST), labels(TEST)) > 0.7
    order = annotator.classes_.tolist()
    for given, scores in zip(
        annotator.predict(texts(TEST)), annotator.predict_proba(texts(TEST)), strict=True
    ):
        assert given == sorted(given, key=lambda label: -scores[order.index(label)])


def test_the_order_of_documents_changes_nothing(annotator):
    shuffled = random.Random(0).sample(TRAIN, len(TRAIN))
    other = clone(annotator).fit(texts(shuffled), labels(shuffled))
    np.testing.assert_allclose(
        other.predict_proba(texts(TEST)), annotator.predict_proba(texts(TEST)), atol=1e-6
    )


def test_saving_and_pickling_keep_the_scores(annotator, model):
    expected = annotator.predict_proba(texts(TEST))
    for copy in Annotator.load(model), pickle.loads(pickle.dumps(annotator)):
        np.testing.assert_array_equal(copy.predict_proba(texts(TEST)), expected)
        assert copy.predict(texts(TEST)) == annotator.predict(texts(TEST))


def test_it_takes_pandas_and_arrays(annotator):
    frame, expected = pd.DataFrame(TEST).set_index("id"), annotator.predict(texts(TEST))
    for form in (
        frame,
        frame["text"],
        frame[["text"]].rename(columns=str.upper),
        np.array(texts(TEST)),
    ):
        assert annotator.predict(form) == expected
    assert annotator.predict(pd.Series(["", None, "zzzz"])) == [[], [], []]
    assert annotator.predict([]) == []


def test_grid_search_over_a_pipeline_of_count_vectors():
    frame = pd.DataFrame(topics(300, labelled=150)).sample(frac=1, random_state=0)
    pipeline = make_pipeline(CountVectorizer(), Annotator(**QUICK, folds=1))
    search = GridSearchCV(pipeline, {"annotator__lambda3": [1e4, 0.2]}, cv=2, error_score="raise")
    search.fit(frame["text"], frame["labels"])
    assert search.best_params_ == {"annotator__lambda3": 0.2}
    assert roc_auc_score(TRUTH, search.predict_proba(texts(HELD_OUT))) > 0.8


def test_a_label_matrix_keeps_its_columns_and_suits_scikit_learns_scorers():
    records = topics(300, labelled=300, kinds=12)
    y = MultiLabelBinarizer().fit_transform(labels(records))
    search = GridSearchCV(
        Annotator(**QUICK, folds=1), {"rank": [20]}, cv=2, scoring="roc_auc", error_score="raise"
    )
    assert search.fit(texts(records), y).best_score_ > 0.8
    assert (search.predict(texts(records)) == y).mean() > 0.95


def test_one_label_a_document_is_answered_in_kind():
    records = topics(300, labelled=200)
    y = [int(each[0][1:]) if each else -1 for each in labels(records)]
    predicted = Annotator(**QUICK).fit(texts(records), y).predict(texts(records))
    assert (predicted[:200] == y[:200]).mean() > 0.9


def test_mistakes_get_clear_errors(annotator):
    with pytest.raises(NotFittedError):
        Annotator().predict(["a"])
    with pytest.raises(DataError, match="not one text"):
        annotator.predict("my parcel is late")
    with pytest.raises(DataError, match="trained on text"):
        annotator.predict(np.ones((2, 3)))
    with pytest.raises(DataError, match="no document is labelled"):
        Annotator().fit(["a cat"], [None])
    with pytest.raises(DataError, match="2 documents and y has 1"):
        Annotator().fit(["a cat", "a dog"], [["cat"]])
    with pytest.raises(UsageError, match="kernel"):
        Annotator(kernel="cubic").fit(["a cat"], [["cat"]])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (["the same words"] * 30, [["a"], ["b"], None] * 10),
        (["one document", "another"], [["a"], None]),
        (["red apple", "", "green pear", "blue sky"], [["a"], ["b"], [], None]),
    ],
)
@pytest.mark.parametrize("kernel", ["linear", "intersection"])
def test_degenerate_corpora_give_finite_scores(X, y, kernel):
    annotator = Annotator(kernel=kernel, folds=1).fit(X, y)
    assert np.isfinite(annotator.predict_proba([*X, "unknown"])).all()
    assert np.isfinite(annotator.transform(X)).all()


def test_probabilities_are_calibrated(on_topics):
    scores = on_topics.predict_proba(texts(HELD_OUT))
    assert calibration_error(TRUTH.ravel(), scores.ravel()) < 0.02


def test_rules_for_choosing_labels(on_topics):
    def given(**rule):
        annotator = pickle.loads(pickle.dumps(on_topics)).set_params(tag_unfamiliar=True, **rule)
        return MultiLabelBinarizer(classes=annotator.classes_).fit_transform(
            annotator.predict(texts(HELD_OUT))
        )

    scores = on_topics.predict_proba(texts(HELD_OUT))
    np.testing.assert_array_equal(given(threshold=0.6), scores >= 0.6)
    assert (given(top_k=3).sum(1) == 3).all()
    np.testing.assert_array_equal(given(top_k=1, threshold=0.6).sum(1), scores.max(1) >= 0.6)
    assert TRUTH[given(min_precision=0.95) > 0].mean() >= 0.94 > TRUTH[given() > 0].mean()
    with pytest.raises(UsageError, match="at most"):
        given(min_precision=1.0)


def test_labels_on_every_example_on_one_on_two_and_on_none():
    records = topics(600, labelled=80)
    for n, record in enumerate(records[:80]):
        record["labels"] += ["always"] + ["once"] * (n == 0) + ["twice"] * (n < 2)
    names = {label: label for each in labels(records[:80]) for label in each}
    annotator = fitted(records, label_names=names | {"declared": "w3x1 w3x2 w3x3"})
    given, order = annotator.predict(texts(HELD_OUT)), annotator.classes_.tolist()
    assert np.mean(["always" in each for each in given]) > 0.99
    assert np.mean([bool({"once", "twice"} & set(each)) for each in given]) < 0.05
    declared = annotator.predict_proba(texts(HELD_OUT))[:, order.index("declared")]
    assert roc_auc_score(TRUTH[:, 3], declared) > 0.75


def test_a_label_that_was_not_checked_is_not_taken_as_absent():
    records = topics(600, labelled=300)

    def rate_of_t0(form):
        y = [
            each if n < 100 or each is None else form(each)
            for n, each in enumerate(labels(records))
        ]
        return Annotator(**QUICK).fit(texts(records), y).predict_proba(texts(HELD_OUT))[:, 0].mean()

    unchecked = rate_of_t0(lambda each: {f"t{n}": f"t{n}" in each for n in range(1, 8)})
    absent = rate_of_t0(lambda each: [label for label in each if label != "t0"])
    assert absent < 0.6 * unchecked
    assert unchecked == pytest.approx(TRUTH[:, 0].mean(), abs=0.05)


def test_an_update_matches_retraining_and_learns_a_new_label_with_new_words():
    old, new = topics(1000, labelled=200), topics(500, labelled=150, seed=1)
    for record in new[:20]:
        record.update(text=record["text"] + " volcano lava", labels=[*record["labels"], "z"])
    stems = {"without": ["pairs", "subwords"]}  # Retraining might choose other kinds of term.
    updated = fitted(old, **stems).partial_fit(texts(new), labels(new))
    retrained = fitted(old + new, **stems)
    aucs = [
        roc_auc_score(TRUTH, each.predict_proba(texts(HELD_OUT))[:, :8])
        for each in (updated, retrained)
    ]
    assert aucs[0] > aucs[1] - 0.005
    given = updated.predict([f"{text} volcano lava" for text in texts(HELD_OUT[:100])])
    assert np.mean(["z" in each for each in given]) > 0.6


def test_updates_on_one_label_or_on_none_forget_nothing(annotator):
    updated, before = (
        pickle.loads(pickle.dumps(annotator)),
        annotator.score(texts(TEST), labels(TEST)),
    )
    updated.set_params(label_names=None).partial_fit(
        [f"gift voucher number {n} expired" for n in range(30)], [["vouchers"]] * 30
    )
    updated.partial_fit(texts(TRAIN[:50]))
    assert updated.classes_.tolist() == [*sorted(NAMES), "vouchers"]
    assert updated.score(texts(TEST), labels(TEST)) > before - 0.03


def test_one_label_each_is_learnt_and_decided_as_that():
    records = [record for record in topics(900, labelled=900) if len(record["labels"]) == 1]
    annotator = fitted(records[:120], folds=2)
    assert {len(given) for given in annotator.predict(texts(records))} == {1}
    np.testing.assert_allclose(annotator.predict_proba(texts(records)).sum(1), 1, atol=1e-5)
    assert max(map(len, fitted(records[:120], label_mode="multiple").predict(texts(HELD_OUT)))) > 1

    several = [record for record in HELD_OUT if len(record["labels"]) == 2][:60]
    annotator.partial_fit(texts(several), labels(several))
    assert max(map(len, annotator.predict(texts(several)))) > 1
    with pytest.raises(DataError, match=r"label_mode is single, but .* 60 documents"):
        fitted(several, label_mode="single")


def test_at_most_one_label_leaves_room_for_none():
    records = [record for record in topics(1500, labelled=1500) if len(record["labels"]) == 1]
    records = [r | {"labels": [] if r["labels"][0] > "t3" else r["labels"]} for r in records]
    given = fitted(records[:500], folds=2).predict(texts(records[500:]))
    assert {len(each) for each in given} == {0, 1}
    assert np.mean([a == b for a, b in zip(given, labels(records[500:]), strict=True)]) > 0.8


def test_negations_and_names_with_symbols_carry_meaning():
    things = ["kettle", "heater", "speaker", "printer", "fan", "oven"]
    X = [f"The {thing} {state} working" for thing in things for state in ("is", "isn't")]
    annotator = Annotator(folds=1).fit([*X, "The lamp"], ["fine", "fault"] * 6 + [None])
    found = annotator.predict(["The lamp is working", "The lamp is not working"])
    assert found.tolist() == ["fine", "fault"]
    names = ["C", "C++", "C#"]
    X = [f"{thing} driver in {name}" for thing in things for name in names]
    annotator = Annotator(folds=1).fit(X, [[name] for name in names] * 6)
    assert annotator.predict([f"A driver in {name}" for name in names]) == [[x] for x in names]
