"""The scikit-learn interface."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import wraps
from itertools import pairwise
from os import PathLike, fspath
from os.path import abspath, expanduser
from typing import Any, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse, vstack
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, TransformerTags
from sklearn.utils.validation import check_is_fitted

from ssokse.corpus.corpus import from_memory
from ssokse.corpus.label_checks import label_problems, refuse
from ssokse.errors import DataError, UsageError, in_python_terms
from ssokse.evaluation.evaluator import Evaluator
from ssokse.inference.scoring import Scorer, Scores
from ssokse.inputs import Documents, Labels, labels_of, read_documents, read_labels, text_fields_of
from ssokse.model.interface import Form, Interface
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.native.arrays import Array
from ssokse.options import Rule
from ssokse.settings import Settings
from ssokse.store import versions
from ssokse.store.writer import writing
from ssokse.teacher.teacher import open_teacher
from ssokse.text.analyser import Analyser

_NOT_FITTED = "this %(name)s is not fitted; call fit or Annotator.load"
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

    `X` holds texts, a table of them, or a matrix of term counts. `y` has, for each document, a list
    of labels, a {label: bool} of those that were checked, or None if it is unlabelled. It may also
    be one label a document, or a 0/1 matrix with NaN or -1 where a label was not checked.
    `predict` answers in the same form.

    A setting that is left at None takes the preset's value.

    Args:
        preset: "default", or "paper" for the published model without any addition.
        language: Of the stemmer and the stopword list, or "none".
        teacher: A pretrained model to learn from: "auto", a name on the model hub, or a folder.
        teacher_documents: How many texts it reads. By default, about a minute's worth.
        html: Whether the texts are HTML, of which only what a browser would show is read.
        text_field: The column or columns of a DataFrame that hold the text. By default, the one
            named "text" if there is one, and otherwise all of them.
        label_mode: "single" if a document has one label at most, "multiple" if it may have
            several, or "auto" to ask the labelled documents.
        empty_labels: What an empty list in `y` means: "none" that no label applies, or
            "unlabelled". By default the first, unless the documents suggest the second.
        label_names: A name or a description for every label. No other label may then occur.
        seed: Of every random choice.
        threshold: Give every label whose probability is at least this.
        top_k: Give the k best labels. With `threshold` or `min_precision`, give at most k.
        min_precision: Use the lowest threshold that was this precise on held-out documents.
        tag_unfamiliar: Give labels even to a document that is unlike the training corpus.
        min_df: The documents that a term must be in: by default 2, or 1 in a small corpus.
        max_terms: The size of the largest vocabulary.
        kernel: Between documents: "linear", "intersection" or "rbf".
        gamma: The width of the RBF kernel.
        budget: The number of documents that span the semantic space, b.
        rank: The number of axes of the semantic space, r.
        alpha: The weight of the reconstruction loss.
        beta: The weight of the label loss.
        lambda1: The penalty on the encoder.
        lambda2: The penalty on the decoder.
        lambda3: The penalty on the label weights. By default it is cross-validated.
        steps: The number of RMSProp steps. By default it is cross-validated.
        folds: How many of five folds to hold out. With 0, nothing is calibrated.
        learning_rate: The first step size of the label weights.
        encoder_rate: The first step size of the encoder and the decoder.
        without: Additions to the published model to turn off, such as "name-prior".

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        n_features_in_: The number of columns of `X`, if it held counts.
    """

    model_: Model
    classes_: Array
    _classes: Mapping[str, Any] = {}  # The value in `classes_` of each of the model's labels.
    _stored_names: Mapping[str, str] | None = None  # Those that came with a loaded model.

    def __init__(
        self,
        *,
        preset: str = "default",
        language: str = "english",
        teacher: str | PathLike[str] | None = None,
        teacher_documents: int | None = None,
        html: bool = False,
        text_field: str | Sequence[str] | None = None,
        label_mode: str | None = None,
        empty_labels: str | None = None,
        label_names: Mapping[str, str] | None = None,
        seed: int = 0,
        threshold: float | None = None,
        top_k: int | None = None,
        min_precision: float | None = None,
        tag_unfamiliar: bool = False,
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
        self.teacher = teacher
        self.teacher_documents = teacher_documents
        self.html = html
        self.text_field = text_field
        self.label_mode = label_mode
        self.empty_labels = empty_labels
        self.label_names = label_names
        self.seed = seed
        self.threshold = threshold
        self.top_k = top_k
        self.min_precision = min_precision
        self.tag_unfamiliar = tag_unfamiliar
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
        """Train a new model on the documents `X`, of which `y` labels some or all."""
        return self._fit(X, y, declared={})

    @_names_parameters
    def partial_fit(self, X: Any, y: Any = None, classes: Sequence[Any] | None = None) -> Self:
        """Continue on more documents. A text that was labelled before takes its new labels.

        `classes` may declare labels that have no example yet. New ones can come at any time.
        """
        declared = {} if classes is None else read_labels(classes, self._classes).classes
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, declared)
        from ssokse.training.update import update  # Only training needs TensorFlow.

        model, documents = self.model_, self._documents(X)
        labels = self._labels(y, documents)
        declared |= labels.classes if labels.form.is_matrix else {}
        names = self._names(labels, declared, model.labels)
        corpus = from_memory(
            documents, labels.lists, model.settings, model.analyser, model.vocabulary
        )
        model = update(model, corpus, names, self._doubts_empty(labels))
        values = dict(model.interface.classes)
        if model.interface.form is not Form.LISTS:
            values = values | declared | labels.classes | values  # Old ones keep place and value.
        return self._use(replace(model, interface=replace(model.interface, classes=values)))

    @_names_parameters
    def predict(self, X: Any) -> Any:
        """The labels of each document, in the form that `y` had. Lists have the best first."""
        blocks, rule, form = self._scores(X), self._rule(), self.model_.interface.form
        if form is Form.SINGLE:
            return self.classes_[np.concatenate([p.argmax(1) for p in self._probabilities(blocks)])]
        if form.is_matrix:
            chosen = (each.shortlist.sparse(self._scorer.choose(each, rule)) for each in blocks)
            matrix = vstack(list(chosen), "csr", int)[:, self._columns].sorted_indices()
            return matrix if form is Form.SPARSE_MATRIX else matrix.toarray()
        given: list[list[str]] = []
        for scores in blocks:
            row, place, starts = self._scorer.ranked(scores, rule)
            labels = self.classes_[scores.shortlist.labels_at(row, place)].tolist()
            given += (labels[start:end] for start, end in pairwise(starts.tolist()))
        return given

    def predict_proba(self, X: Any) -> Array:
        """(documents, classes_). Rows sum to one if `y` was one label a document."""
        found = np.vstack(list(self._probabilities(self._scores(X))))
        if self.model_.interface.form is Form.SINGLE and len(self.classes_) > 1:
            found /= found.sum(1, keepdims=True)
        return found

    def transform(self, X: Any) -> Array:
        """(documents, r): the semantic vectors."""
        return np.vstack([scores.embeddings for scores in self._scores(X)])

    def fit_transform(self, X: Any, y: Any) -> Array:
        """`fit`, and then `transform`."""
        return self.fit(X, y).transform(X)

    @_names_parameters
    def score(self, X: Any, y: Any) -> float:
        """Micro average precision on the labelled documents."""
        documents = self._documents(X)
        evaluator = Evaluator(self._scorer, self._rule())
        evaluator.add(documents, self._labels(y, documents).said)
        return float(evaluator.result().summary["micro_average_precision"] or 0)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a local folder, as its new current version."""
        check_is_fitted(self, msg=_NOT_FITTED)
        interface = replace(self.model_.interface, rule=self._rule())
        with writing(_local(folder)) as writer:
            writer.save(replace(self.model_, interface=interface))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """The current version in a local model folder, or the version that `folder` names."""
        model = versions.load(versions.current(_local(folder)))
        annotator = cls(
            label_names=dict(model.labels.names) or None,
            text_field=model.interface.text_fields or None,
            **asdict(model.interface.rule),
            **asdict(model.settings),
        )
        annotator._stored_names = dict(model.labels.names)
        return annotator._use(model)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = tags.input_tags.positive_only = True
        # A row counts by its direction alone, which suits texts and not points in a plane.
        tags.classifier_tags = ClassifierTags(multi_label=True, poor_score=True)
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        # Scorers want a classifier, but splitters would try to stratify one by lists of labels.
        tags.estimator_type = "classifier" if self.__sklearn_is_fitted__() else None
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_scorer": None}  # It holds a lock and large tables.

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._use(self.model_)

    def _fit(self, X: Any, y: Any, declared: dict[str, Any]) -> Self:
        settings, rule = Settings.of(self.preset, self.get_params()), self._rule()
        teacher = open_teacher(settings.teacher, settings.language)
        text_fields = text_fields_of(X, self.text_field)
        documents = read_documents(X, text_fields)
        labels = labels_of(documents, y, {}, self.empty_labels)
        declared |= labels.classes if labels.form.is_matrix else {}
        names = self._names(labels, declared, LabelSet())
        analyser = None
        if not issparse(documents):
            analyser = Analyser.for_language(settings.language, settings.html)
        corpus = from_memory(documents, labels.lists, settings, analyser)
        from ssokse.training.train import train  # Only training needs TensorFlow.

        values = {} if labels.form is Form.LISTS else labels.classes | declared
        if labels.form is Form.SINGLE:  # So that the documents' order changes nothing.
            values = dict(sorted(values.items()))
        interface = Interface(labels.form, values, text_fields, rule)
        model = train(corpus, settings, names, teacher, self._doubts_empty(labels))
        return self._use(replace(model, interface=interface))

    def _use(self, model: Model) -> Self:
        self.model_, self._scorer = model, Scorer(model)
        self._classes = model.interface.classes_of(model.labels)
        self._columns = np.array([model.labels.columns[label] for label in self._classes])
        values = list(self._classes.values())
        numeric = all(isinstance(value, int | float) for value in values)
        self.classes_ = np.array(values) if numeric else np.fromiter(values, object)
        if model.analyser is None:
            self.n_features_in_ = len(model.vocabulary)
        elif hasattr(self, "n_features_in_"):
            del self.n_features_in_
        return self

    def _rule(self) -> Rule:
        return Rule(self.threshold, self.top_k, self.min_precision, self.tag_unfamiliar)

    def _doubts_empty(self, labels: Labels) -> bool:
        """A row of zeros in a matrix says plainly that no label applies."""
        return self.empty_labels is None and labels.form is Form.LISTS

    def _names(self, labels: Labels, declared: dict[str, Any], known: LabelSet) -> dict[str, str]:
        """The labels that are declared or named, once those of the documents have been checked."""
        names = {str(label): name for label, name in (self.label_names or {}).items()}
        # Only the caller's own names close the list of labels.
        listed = {} if self.label_names == self._stored_names else names
        if listed or not labels.form.is_matrix:  # A matrix's columns are no accidents.
            expected = known.expected(listed)
            refuse(
                label_problems(pa.table(labels.said), expected, "y[{}]".format, from_files=False)
            )
        # A number is no name: a text that holds it is no more likely to have the label.
        new = declared.keys() - known.ids - known.changes.former().keys()
        unnamed = {label: label if isinstance(declared[label], str) else "" for label in new}
        return unnamed | known.changes.read_names(names)

    def _scores(self, X: Any) -> Iterator[Scores]:
        documents = self._documents(X)
        return self._scorer.score_all(documents)

    def _probabilities(self, blocks: Iterator[Scores]) -> Iterator[Array]:
        """Of every class, a few documents at a time."""
        for scores in blocks:
            for part in self._scorer.dense_blocks(len(scores.probabilities)):
                yield scores.shortlist[part].spread(scores.probabilities[part])[:, self._columns]

    def _labels(self, y: Any, documents: Documents) -> Labels:
        labels = labels_of(documents, y, self._classes, self.empty_labels)
        return labels._replace(said=self.model_.labels.changes.read(labels.said))

    def _documents(self, X: Any) -> Documents:
        check_is_fitted(self, msg=_NOT_FITTED)
        model = self.model_
        fields = text_fields_of(X, self.text_field or model.interface.text_fields)
        documents = read_documents(X, fields)
        if not isinstance(documents, csr_array):
            model.text_analyser()
        elif model.analyser:
            raise DataError("this model was trained on text, so it cannot take count vectors")
        elif documents.shape[1] != self.n_features_in_:
            raise DataError(
                f"X has {documents.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return documents


def _local(folder: str | PathLike[str]) -> str:
    if "://" in fspath(folder):
        raise UsageError(f"an Annotator takes a local folder; copy the model to or from {folder}")
    return abspath(expanduser(folder))
