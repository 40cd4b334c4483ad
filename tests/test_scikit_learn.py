"""Annotator among scikit-learn's tools, with X and y in the forms that they use."""

import inspect
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, issparse
from sklearn.metrics import get_scorer
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import ssokse.training.train
from ssokse import Annotator, DataError, Extras, Rule
from ssokse.inputs import read_labels

from .helpers import labels, texts, topics

QUICK = {"language": "none", "budget": 150, "rank": 20, "lambda3": 0.2, "steps": 40, "folds": 1}
QUICK["without"] = ["term-weights", "pairs", "subwords"]
RECORDS = topics(300, labelled=300, kinds=12)
X, MATRIX = texts(RECORDS), MultiLabelBinarizer().fit_transform(labels(RECORDS))
NUMBERS = np.array([int(each[0][1:]) for each in labels(RECORDS)])


class Classifier(Annotator):
    """An Annotator calls itself one only once fitted, which would spare it their checks."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        return tags


TRAINED = {}
CANNOT_APPLY = {"check_classifiers_classes": "-1 marks an unlabelled document, and is no class"}


@pytest.fixture
def trains_once(monkeypatch):
    """The checks fit the same few corpora over a hundred times."""
    train = ssokse.training.train.train

    def remembered(corpus, *rest):
        key = repr((corpus.labelled.to_pydict(), corpus.vocabulary, rest))
        if key not in TRAINED:
            TRAINED[key] = train(corpus, *rest)
        return TRAINED[key]

    monkeypatch.setattr(ssokse.training.train, "train", remembered)


@parametrize_with_checks(
    [Classifier(budget=20, rank=4, lambda3=0.01, steps=20, folds=0, without=["term-weights"])],
    expected_failed_checks=lambda _: CANNOT_APPLY,
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check, trains_once):
    check(estimator)


@pytest.mark.parametrize("public", [Annotator, Rule, Extras])
def test_every_parameter_is_documented(public):
    documented = re.findall(r"^ +(\w+): ", public.__doc__.split("Attributes:")[0], re.MULTILINE)
    assert documented == list(inspect.signature(public).parameters)


def test_numeric_classes_are_in_numeric_order_also_after_an_update():
    early = NUMBERS != 2
    annotator = Annotator(**QUICK).fit(np.array(X)[early], NUMBERS[early])
    annotator.partial_fit(X, NUMBERS.astype(np.float32))
    assert annotator.classes_.tolist() == sorted(set(NUMBERS))
    assert get_scorer("top_k_accuracy")(annotator, X, NUMBERS) > 0.95
    assert get_scorer("roc_auc_ovr")(annotator, [*X, ""], [*NUMBERS, 0]) > 0.95


@pytest.mark.parametrize(
    ("y", "rule"),
    [
        (NUMBERS, {}),
        (NUMBERS > 4, {}),
        (pd.DataFrame(MATRIX, columns=list("zyxwvutsrqpo")), {"threshold": np.float32(0.25)}),
        (csr_array(MATRIX), {"top_k": 2}),
    ],
    ids=["numbers", "booleans", "frame", "sparse"],
)
def test_a_saved_model_comes_back_the_same(y, rule, tmp_path):
    annotator = Annotator(**QUICK | rule | {"folds": 0}).fit(X, y)
    annotator.save(tmp_path)
    loaded = Annotator.load(tmp_path)
    np.testing.assert_array_equal(loaded.classes_, annotator.classes_, strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(X), annotator.predict_proba(X))
    before, after = annotator.predict(X), loaded.predict(X)
    assert issparse(before) == issparse(after) == issparse(y)
    if issparse(y):
        before, after, y = before.toarray(), after.toarray(), y.toarray()
    np.testing.assert_array_equal(after, before, strict=True)
    assert (after == np.asarray(y)).mean() > 0.8


def said(y, **known):
    return [tuple(row.values()) for row in read_labels(y, known).said.to_pylist()]


@pytest.mark.parametrize(
    "y",
    [
        [[0, 1, 1], [1, None, 0], None, [0, 0, 0]],
        pd.Series([[0, 1, 1], (1, -1, 0), np.nan, np.zeros(3)]),
        np.array([[0, 1, 1], [1, np.nan, 0], [np.nan] * 3, [0, 0, 0]], np.float32),
        pd.DataFrame([[0, 1, 1], [1, None, 0], [None] * 3, [0, 0, 0]]).astype("boolean"),
        csr_array([[0, 1, 1], [1, -1, 0], [-1, -1, -1], [0, 0, 0]]),
    ],
)
def test_every_form_of_a_matrix_says_the_same(y):
    assert said(y) == [(["1", "2"], None), (["0"], ["2"]), (None, None), ([], None)]


def test_lists_of_numbers_are_not_a_matrix():
    assert said([[0], [1]]) == [(["0"], None), (["1"], None)]
    assert said([[0, 1], [1]]) == [(["0", "1"], None), (["1"], None)]
    assert said([[0, 1], [1, 2]]) == [(["0", "1"], None), (["1", "2"], None)]


def test_a_matrix_is_read_by_the_models_labels():
    assert said(np.array([[0, 1]]), b="b", a="a") == [(["a"], None)]
    assert said(pd.DataFrame({"a": [0], "c": [1]}), b="b", a="a") == [(["c"], ["a"])]
    with pytest.raises(DataError, match="3 columns and the model 2 labels"):
        said(np.array([[0, 1, 0]]), b="b", a="a")


@pytest.mark.parametrize("missing", [None, np.float32("nan"), "", " ", pd.NA, pd.NaT, -1])
def test_a_missing_value_is_no_class(missing):
    assert said(["a", missing]) == [(["a"], None), (None, None)]


def test_a_sparse_y_stays_sparse():
    y = csr_array((np.ones(5000), (np.arange(5000), np.arange(5000))))
    tracemalloc.start()
    assert said(y)[7] == (["7"], None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5000 * 5000 / 4


def test_several_text_columns_are_joined_and_remembered(tmp_path):
    frame = pd.DataFrame([text.split(" ", 1) for text in X], columns=["title", "body"])
    annotator = Annotator(**QUICK).fit(frame, labels(RECORDS))
    annotator.save(tmp_path)
    expected = annotator.predict_proba(X)
    for form in frame.assign(id=1, note="w1x1 w1x2"), frame.to_numpy(), frame.to_numpy().tolist():
        np.testing.assert_array_equal(Annotator.load(tmp_path).predict_proba(form), expected)
    with pytest.raises(DataError, match="no column 'title'"):
        annotator.predict(frame[["body"]])
    with pytest.raises(DataError, match="'id' is not text"):
        Annotator().fit(frame.assign(id=1), labels(RECORDS))
    annotator.set_params(text_field=["title", "text"])
    renamed = frame.rename(columns={"body": "text"})
    np.testing.assert_array_equal(annotator.predict_proba(renamed), expected)
