"""The scikit-learn interface."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import wraps
from itertools import pairwise
from os import PathLike, fspath
from os.path import abspath, expanduser
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ssokse.corpus.corpus import from_memory
from ssokse.corpus.label_checks import ExpectedLabels, label_problems, refuse
from ssokse.errors import DataError, UsageError, in_python_terms
from ssokse.evaluation.evaluator import Evaluator
from ssokse.inference.scoring import Scorer, Scores
from ssokse.inputs import Labels, read_documents, read_labels
from ssokse.model.model import Model
from ssokse.native.arrays import Array
from ssokse.options import Rule
from ssokse.settings import Settings
from ssokse.store import versions
from ssokse.store.writer import writing
from ssokse.text.analyser import Analyser

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _names_parameters(method: _Method) -> _Method:
    """Its errors name the Annotator's parameters, where the command line's name flags."""

    @wraps(method)
    def call(self: "Annotator", *args: Any, **kwargs: Any) -> Any:
        with in_python_terms(self.get_params()):
            return method(self, *args, **kwargs)

    return cast(_Method, call)


class Annotator(BaseEstimator):  # type: ignore[misc]
    """SS-OKSE on documents in memory. It shares its model folder with the command line.

    `X` holds texts, or is a matrix of term counts. `y` has, for each document, a list of labels,
    a {label: bool} of those that were checked, or None if it is unlabelled. It may also be one
    label a document, or a 0/1 matrix with NaN or -1 where unchecked; `predict` answers in kind.

    The parameters are those of `ssokse train` and `ssokse annotate`; None means the preset's.
    """

    model_: Model
    classes_: Array
    _stored_names: Mapping[str, str] | None = None  # Those that came with a loaded model.

    def __init__(
        self,
        *,
        preset: str = "default",
        language: str = "english",
        html: bool = False,
        label_mode: str | None = None,
        label_names: Mapping[str, str] | None = None,
        seed: int = 0,
        threshold: float | None = None,
        top_k: int | None = None,
        min_precision: float | None = None,
        min_df: int | None = None,
        max_terms: int | None = None,
        kernel: str | None = None,
        gamma: float | None = None,
        budget: int | None = None,
        rank: int | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        lambda3: float | None = None,
        steps: int | None = None,
        folds: int | None = None,
        learning_rate: float | None = None,
        encoder_rate: float | None = None,
        without: Sequence[str] | None = None,
    ) -> None:
        self.preset = preset
        self.language = language
        self.html = html
        self.label_mode = label_mode
        self.label_names = label_names
        self.seed = seed
        self.threshold = threshold
        self.top_k = top_k
        self.min_precision = min_precision
        self.min_df = min_df
        self.max_terms = max_terms
        self.kernel = kernel
        self.gamma = gamma
        self.budget = budget
        self.rank = rank
        self.alpha = alpha
        self.beta = beta
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.steps = steps
        self.folds = folds
        self.learning_rate = learning_rate
        self.encoder_rate = encoder_rate
        self.without = without

    @_names_parameters
    def fit(self, X: Any, y: Any) -> Self:
        documents, labels = _read(X, y)
        settings, counted = Settings.of(self.preset, self.get_params()), issparse(documents)
        self._rule()  # A wrong one is refused now, not after the training.
        self._check_labels(labels, known=())
        analyser = None if counted else Analyser.for_language(settings.language, settings.html)
        corpus = from_memory(documents, labels.lists, settings, analyser)
        from ssokse.training.train import train  # Only training needs TensorFlow.

        model = train(corpus, settings, self._names(labels))
        return self._use(model, labels.form, labels.originals)

    @_names_parameters
    def partial_fit(self, X: Any, y: Any = None, classes: Sequence[Any] | None = None) -> Self:
        """Continue on more documents. New labels may come at any time, so `classes` is unused."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        (documents, labels), model = _read(X, y), self.model_
        self._check_labels(labels, model.labels.ids)
        corpus = from_memory(
            self._checked(documents), labels.lists, model.settings, model.analyser, model.vocabulary
        )
        from ssokse.training.update import update

        originals = {str(label): label for label in self.classes_.tolist()} | labels.originals
        return self._use(update(model, corpus, self._names(labels)), self._form, originals)

    @_names_parameters
    def predict(self, X: Any) -> Any:
        """Each document's labels, best first; or the form that `y` had, if it was not lists."""
        scorer, rule = self._scorer, self._rule()
        if self._form == "single":
            return self.classes_[self.predict_proba(X).argmax(1)]
        if self._form == "matrix":
            chosen = np.vstack([scorer.choose(scores, rule) for scores in self._scores(X)])
            return chosen[:, self._columns].astype(int)
        given: list[list[str]] = []
        for scores in self._scores(X):
            _, label, starts = scorer.ranked(scores, rule)
            labels = self.classes_[label].tolist()
            given += (labels[start:end] for start, end in pairwise(starts.tolist()))
        return given

    def predict_proba(self, X: Any) -> Array:
        """(documents, classes_): each label's own probability, so rows need not sum to one."""
        return np.vstack([scores.probabilities[:, self._columns] for scores in self._scores(X)])

    def transform(self, X: Any) -> Array:
        """(documents, r): the semantic vectors."""
        return np.vstack([scores.embeddings for scores in self._scores(X)])

    def fit_transform(self, X: Any, y: Any) -> Array:
        return self.fit(X, y).transform(X)

    @_names_parameters
    def score(self, X: Any, y: Any) -> float:
        """Micro average precision on the labelled documents."""
        documents, labels = _read(X, y)
        evaluator = Evaluator(self._scorer, self._rule())
        said = pa.record_batch([*labels.lists], ["labels", "not_labels"])
        evaluator.add(self._checked(documents), said)
        return float(evaluator.result().summary["micro_average_precision"] or 0)

    def save(self, folder: str | PathLike[str]) -> None:
        model, path = self._scorer.model, _local(folder)
        with writing(path) as writer:
            writer.save(model)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        model = versions.load(versions.current(_local(folder)))
        annotator = cls(label_names=dict(model.labels.names) or None, **asdict(model.settings))
        annotator._stored_names = dict(model.labels.names)
        return annotator._use(model, "lists", {})

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = tags.input_tags.positive_only = True
        # Scorers want a classifier, but splitters would try to stratify one by lists of labels.
        tags.estimator_type = "classifier" if self.__sklearn_is_fitted__() else None
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_folded": None}

    @property
    def _scorer(self) -> Scorer:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this Annotator is not fitted; call fit or Annotator.load")
        self._folded: Scorer | None = self._folded or Scorer(self.model_)
        return self._folded

    def _use(self, model: Model, form: str, originals: dict[str, Any]) -> Self:
        order = list(originals) if form == "matrix" else []
        order = list(dict.fromkeys([*order, *model.labels]))
        classes = [originals.get(label, label) if form != "lists" else label for label in order]
        self.model_, self._folded, self._form = model, None, form
        self.classes_ = np.array(classes, object if isinstance(classes[-1], str) else None)
        self._columns = np.array([model.labels.columns[label] for label in order])
        return self

    def _rule(self) -> Rule:
        return Rule(self.threshold, self.top_k, self.min_precision)

    def _check_labels(self, labels: Labels, known: Sequence[str]) -> None:
        listed = []
        if self.label_names != self._stored_names:  # Only the caller's own names close the list.
            listed = [str(label) for label in self.label_names or ()]
        if labels.form == "matrix" and not listed:
            return  # It declares its columns.
        said = pa.table([*labels.lists], ["labels", "not_labels"])
        with in_python_terms(self.get_params()):
            expected = ExpectedLabels(listed, known)
            refuse(label_problems(said, expected, "y[{}]".format, from_files=False))

    def _names(self, labels: Labels) -> dict[str, str]:
        """A matrix declares each column, but a column's number is no name."""
        columns = labels.originals.items() if labels.form == "matrix" else ()
        names = {label: label if isinstance(original, str) else "" for label, original in columns}
        return names | {str(label): name for label, name in (self.label_names or {}).items()}

    def _scores(self, X: Any) -> Iterator[Scores]:
        return self._scorer.score_all(self._checked(read_documents(X)))

    def _checked(self, documents: pa.Array | csr_array) -> pa.Array | csr_array:
        terms = len(self.model_.vocabulary)
        if not isinstance(documents, csr_array):
            self.model_.text_analyser()
        elif self.model_.analyser:
            raise DataError("this model was trained on text, so it cannot take count vectors")
        elif documents.shape[1] != terms:
            raise DataError(f"X has {documents.shape[1]} columns, and the model {terms}")
        return documents


def _local(folder: str | PathLike[str]) -> str:
    if "://" in fspath(folder):
        raise UsageError(f"an Annotator takes a local folder; copy the model to or from {folder}")
    return abspath(expanduser(folder))


def _read(X: Any, y: Any) -> tuple[pa.Array | csr_array, Labels]:
    documents = read_documents(X)
    count = documents.shape[0] if isinstance(documents, csr_array) else len(documents)
    labels = read_labels([None] * count if y is None else y)
    if len(labels.lists[0]) != count:
        raise DataError(f"X has {count} documents and y has {len(labels.lists[0])}")
    return documents, labels
