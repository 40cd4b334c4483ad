"""Documents and labels in the forms that Python programs hold them: scikit-learn's X and y."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.errors import DataError
from ssokse.layout import EmptyLabels, Layout
from ssokse.model.interface import Form
from ssokse.native.arrays import Array

Documents: TypeAlias = pa.Array | csr_array  # Texts, or counts of terms.
UNLABELLED = -1  # scikit-learn's mark for it.
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_NOT_TICKS = "a matrix y must hold 1, 0, and NaN or -1 where a label was not checked"


class Labels(NamedTuple):
    said: pa.RecordBatch  # For each document its `labels` and `not_labels`, as text.
    form: Form
    classes: dict[str, Any]  # The value that each label had before it became text.

    @property
    def lists(self) -> tuple[pa.Array, pa.Array]:
        return self.said["labels"], self.said["not_labels"]


def text_fields_of(X: Any, asked: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns of a table to read by name. None are, if one column plainly holds the text."""
    if asked:
        return (asked,) if isinstance(asked, str) else tuple(asked)
    names = tuple(getattr(X, "columns", ()))
    if len(names) < 2 or "text" in names or not all(isinstance(name, str) for name in names):
        return ()
    return () if _holds_numbers(np.asarray(X)) else names


def read_documents(X: Any, text_fields: Sequence[str] = ()) -> Documents:
    """`text_fields` names the columns to read, if `X` has named columns."""
    if isinstance(X, str | bytes):
        raise DataError("X must be a list of texts, not one text")
    if issparse(X):
        return _counts(X)
    if hasattr(X, "columns"):
        if missing := [name for name in text_fields if name not in X.columns]:
            raise DataError(f"X has no column {missing[0]!r}; see text_field")
        if text_fields or "text" in X.columns:
            return _joined({name: X[name] for name in text_fields or ["text"]})
    elif isinstance(X, list | tuple) and len(X) and isinstance(X[0], _COLLECTIONS):
        X = np.array(X, object)
    if hasattr(X, "__array__") and getattr(X, "ndim", None) != 1:
        if (values := np.asarray(X)).ndim == 2:
            return _counts(values) if _holds_numbers(values) else _joined(dict(enumerate(values.T)))
    elif isinstance(X, np.ndarray) and X.size and X.dtype.kind in "iuf":
        return _counts(X)  # Which says how to reshape it.
    return _texts(X, "X must hold texts or be a matrix of counts")


def _holds_numbers(values: Array) -> bool:
    if values.dtype == object:
        return not any(value is None or isinstance(value, str | bytes) for value in values.flat)
    return values.dtype.kind not in "SUT"


def _counts(X: Any) -> csr_array:
    with _as_data_error():
        checked = check_array(X, "csr", dtype=np.float32, ensure_non_negative=True, input_name="X")
    counts = csr_array(checked, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _joined(columns: Mapping[Any, Any]) -> pa.Array:
    """A line for each column, as the command line joins several text fields."""
    texts = [
        _texts(column, f"X's column {name!r} is not text; name those that are in text_field")
        for name, column in columns.items()
    ]
    return pc.binary_join_element_wise(*texts, pa.scalar("\n", pa.large_string()))


def _texts(values: Any, complaint: str) -> pa.Array:
    try:
        if getattr(values, "dtype", None) == "category":
            values = np.asarray(values)
        texts = pa.array(values, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError, TypeError) as error:
        # pandas reads a column that is empty throughout as numbers.
        if not (hasattr(values, "dtype") and all(map(_is_missing, values))):
            raise DataError(f"{complaint}: {error}") from None
        texts = pa.nulls(len(values), pa.large_string())
    return (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).fill_null("")


def labels_of(
    documents: Documents, y: Any, known: Mapping[str, Any], empty_labels: str | None
) -> Labels:
    """`read_labels`, with a row for each document. Without `y`, all are unlabelled."""
    count = documents.shape[0] if isinstance(documents, csr_array) else len(documents)
    labels = read_labels([None] * count if y is None else y, known)
    if len(labels.said) != count:
        raise DataError(f"X has {count} documents and y has {len(labels.said)}")
    if Layout(empty_labels=empty_labels).empty_labels == EmptyLabels.UNLABELLED:
        applies, does_not = labels.lists
        empty = pc.and_(pc.equal(applies.value_lengths(), 0), does_not.is_null())
        return labels._replace(said=_table(pc.if_else(empty, None, applies), does_not))
    return labels


def read_labels(y: Any, known: Mapping[str, Any]) -> Labels:
    """`known` has a fitted model's labels with their values, in the order of its `classes_`."""
    if issparse(y):
        return _from_matrix(csr_array(y), None, known, Form.SPARSE_MATRIX)
    if hasattr(y, "__array__") and (values := np.asarray(y)).ndim == 2:
        return _from_table(values, getattr(y, "columns", None), known)
    rows = np.asarray(y) if hasattr(y, "__array__") else y
    rows = [None if _is_missing(row) else row for row in rows]
    given = [row for row in rows if row is not None]
    if not any(isinstance(row, (Mapping, *_COLLECTIONS)) for row in given):
        return _from_classes(rows, known)
    if all(map(_is_vector, given)) and len(widths := set(map(len, given))) == 1:
        blank = [None] * widths.pop()
        return _from_table(np.array([blank if x is None else x for x in rows], object), None, known)
    return _from_lists(rows)


def _is_vector(row: Any) -> bool:
    """Whether a list is a row of a 0/1 matrix. [1] alone is the label 1."""
    return isinstance(row, list | tuple | np.ndarray) and len(row) > 1 and all(map(_is_tick, row))


def _is_tick(value: Any) -> bool:
    return _is_missing(value) or (isinstance(value, Real | np.bool_) and value in (1, 0, -1))


def _from_classes(rows: list[Any], known: Mapping[str, Any]) -> Labels:
    rows = [None if row == UNLABELLED else _plain(row) for row in rows]
    values = list(dict.fromkeys(row for row in rows if row is not None))
    if fractions := [value for value in values if isinstance(value, float)]:
        with _as_data_error(), np.errstate(invalid="ignore"):
            if type_of_target(fractions, "y") == "continuous":
                raise DataError("Unknown label type: y is continuous; give classes as text")
    # Looked up by value, since 1.0 and 1 are one class.
    spelt = {value: str(value) for value in values} | {v: label for label, v in known.items()}
    applies = pa.array([None if row is None else [spelt[row]] for row in rows], LABEL_LIST)
    table = _table(applies, pa.nulls(len(rows), LABEL_LIST))
    return Labels(table, Form.SINGLE, {spelt[value]: value for value in values})


def _from_lists(rows: list[Any]) -> Labels:
    applies: list[list[str] | None] = []
    does_not: list[list[str] | None] = []
    for row in rows:
        if isinstance(row, Mapping):
            checked = {str(label): said for label, said in row.items() if not _is_missing(said)}
            applies.append(sorted(label for label, said in checked.items() if said))
            does_not.append(sorted(label for label, said in checked.items() if not said))
        else:
            labels = row if isinstance(row, _COLLECTIONS) else [row]
            applies.append(None if row is None else sorted(set(map(str, labels))))
            does_not.append(None)
    table = _table(pa.array(applies, LABEL_LIST), pa.array(does_not, LABEL_LIST))
    return Labels(table, Form.LISTS, {})


def _from_table(values: Array, columns: Any, known: Mapping[str, Any]) -> Labels:
    if values.shape[1] == 1 and not all(map(_is_tick, values.flat)):
        return read_labels(column_or_1d(values, warn=True), known)
    if values.dtype == object and all(map(_is_tick, values.flat)):
        values = np.where(np.vectorize(_is_missing, [bool])(values), np.nan, values).astype(float)
    if values.dtype.kind not in "biuf":
        raise DataError(_NOT_TICKS)
    return _from_matrix(csr_array(values.astype(np.float32)), columns, known, Form.MATRIX)


def _from_matrix(matrix: csr_array, columns: Any, known: Mapping[str, Any], form: Form) -> Labels:
    matrix = matrix.astype(np.float32)
    matrix.data[np.isnan(matrix.data)] = UNLABELLED
    matrix.sum_duplicates()
    if not np.isin(matrix.data, (1, 0, UNLABELLED)).all():
        raise DataError(_NOT_TICKS)
    count, width = matrix.shape
    classes = _column_classes(columns, width, known)
    names = pa.array(list(classes), pa.string())

    # Only a partly checked row lists the labels that do not apply, so a sparse y stays sparse.
    unchecked = (matrix < 0).sum(1)
    unlabelled = unchecked == width
    partial = ~unlabelled & ((unchecked > 0) | (not known.keys() <= classes.keys()))
    row, column = np.nonzero(matrix[partial].toarray() == 0)
    denied = csr_array((np.ones(len(row)), (np.flatnonzero(partial)[row], column)), (count, width))
    table = _table(_as_lists(matrix > 0, names, unlabelled), _as_lists(denied, names, ~partial))
    return Labels(table, form, classes)


def _column_classes(columns: Any, width: int, known: Mapping[str, Any]) -> dict[str, Any]:
    """Columns without names are a fitted model's `classes_`, or else are numbered."""
    if columns is None:
        if width == len(known):
            return dict(known)
        if list(known.values()) != list(range(min(width, len(known)))):
            raise DataError(
                f"y has {width} columns and the model {len(known)} labels; name them in a DataFrame"
            )
        columns = range(width)
    classes = {str(value): _plain(value) for value in columns}
    if len(classes) < width:
        raise DataError("two columns of y have the same name")
    return classes


def _as_lists(cells: csr_array, names: pa.Array, null: Array) -> pa.Array:
    """For each row, the names of its cells in alphabetical order, as the readers give them."""
    order = pc.sort_indices(names).to_numpy()
    cells = cells[:, order].sorted_indices()
    labels = names.take(order[cells.indices])
    return pa.ListArray.from_arrays(cells.indptr, labels, LABEL_LIST, mask=pa.array(null))


def _table(applies: pa.Array, does_not: pa.Array) -> pa.RecordBatch:
    return pa.record_batch({"labels": applies, "not_labels": does_not})


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or type(value).__name__ in (
        "NAType",
        "NaTType",
    )  # Without importing pandas.


@contextmanager
def _as_data_error() -> Iterator[None]:
    """scikit-learn's checks, with their own words."""
    try:
        yield
    except ValueError as error:
        raise DataError(str(error)) from None
