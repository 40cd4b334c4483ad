"""A sparse matrix as named arrays, and back."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array

Arrays = dict[str, Array]
_PARTS = ("data", "indices", "indptr", "shape")


def flattened(key: str, matrix: csr_array) -> Arrays:
    return {f"{key}.{part}": np.asarray(getattr(matrix, part)) for part in _PARTS}


def sparse(key: str, arrays: Mapping[str, Array]) -> csr_array:
    *parts, shape = (arrays[f"{key}.{part}"] for part in _PARTS)
    matrix = csr_array(tuple(parts), tuple(shape.tolist()))
    matrix.check_format()  # Compiled code trusts these indices.
    return matrix
