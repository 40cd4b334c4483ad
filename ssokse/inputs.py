"""Documents and labels in the forms that Python programs hold them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

from ssokse.corpus.vectors import LABEL_LIST
from ssokse.errors import DataError


class Labels(NamedTuple):
    lists: tuple[pa.Array, pa.Array]  # Labels that apply, and those found not to.
    form: str  # "lists", "single" or "matrix"
    originals: dict[str, Any]  # What each label was before it became text.


def read_documents(X: Any) -> pa.Array | csr_array:
    """Texts, or a matrix of counts."""
    if isinstance(X, str | bytes):
        raise DataError("X must be a list of texts, not one text")
    if hasattr(X, "columns") and "text" in X.columns:
        X = X["text"]
    if not issparse(X) and getattr(X, "ndim", 1) == 2:
        X = np.asarray(X)
        if X.dtype.kind not in "biuf":
            if X.shape[1] != 1:
                raise DataError("a table of texts needs one column, or one named 'text'")
            X = X[:, 0]
    if getattr(X, "ndim", 1) == 2:
        counts = csr_array(X, dtype=np.float32, copy=True)
        counts.sum_duplicates()
        counts.eliminate_zeros()
        if not (np.isfinite(counts.data) & (counts.data > 0)).all():
            raise DataError("count vectors must be finite and not negative")
        return counts
    try:
        texts = pa.array(X, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError, TypeError) as error:
        raise DataError(f"X must hold texts or be a matrix of counts: {error}") from None
    return (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).fill_null("")


def read_labels(y: Any) -> Labels:
    if getattr(y, "ndim", 1) == 2:
        return _from_matrix(y)
    rows: list[Any] = [None if _is_missing(row) else row for row in y]
    several = [isinstance(r, Mapping | list | tuple | set | frozenset | np.ndarray) for r in rows]
    if not any(several):  # -1 is scikit-learn's mark for unlabelled.
        rows = [None if row == -1 else row for row in rows]
    applies, does_not, originals = [], [], dict[str, Any]()
    for row, many in zip(rows, several, strict=True):
        said = row if isinstance(row, Mapping) else dict.fromkeys(row if many else [row], True)
        if row is not None:
            originals |= {str(label): label for label in said}
        applies.append(None if row is None else sorted({str(x) for x in said if said[x]}))
        denied = {str(x) for x in said if said[x] is not None and not said[x]}
        does_not.append(sorted(denied) if isinstance(row, Mapping) else None)
    lists = pa.array(applies, LABEL_LIST), pa.array(does_not, LABEL_LIST)
    return Labels(lists, "lists" if any(several) else "single", originals)


def _from_matrix(y: Any) -> Labels:
    columns = list(getattr(y, "columns", range(y.shape[1])))
    values = y.toarray() if issparse(y) else np.asarray(y)
    if values.dtype.kind not in "biuf" or not np.isin(np.nan_to_num(values), (-1, 0, 1)).all():
        raise DataError("a matrix y must hold 1, 0, and NaN or -1 where a label was not checked")
    rows: list[Any] = []
    for row in values:
        checked = np.flatnonzero(row >= 0)
        if len(checked) == len(columns):
            rows.append([columns[n] for n in np.flatnonzero(row)])
        else:
            rows.append({columns[n]: row[n] == 1 for n in checked} or None)
    return Labels(read_labels(rows).lists, "matrix", {str(label): label for label in columns})


def _is_missing(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and value != value)
    )
