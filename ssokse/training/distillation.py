"""Reconstruction with a teacher: rebuild its vector of each document from that document's terms.

This is the method's first loss with the teacher's space as the one to rebuild, and the teacher's
sample as the budget. No label takes part, so it is minimised once, before any fold. With x a row
of terms, V their word vectors, and t the teacher's vector, the encoder is

    t̂ = g·x V + K(x, B) Wt,   K(x, x') = x·x' + WORD_SCALE² (x V)·(x' V)

and Wt minimises α‖t − t̂‖² + RIDGE·‖Wt‖², the norm being the kernel's. All of it is linear in
x, so it folds into a table with one row a term.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from ssokse.native.arrays import TINY, Array
from ssokse.progress import bar

# Chosen on held-out training documents.
WORD_SCALE = 0.6
RIDGE = 0.5
STEPS = 20  # The residual is then under the ridge's own bias.


def distil(rows: csr_array, word_vectors: Array, teacher_vectors: Array, alpha: float) -> Array:
    """(terms, width): the table T for which x T is t̂, up to a constant."""
    sums = rows @ word_vectors
    sums -= sums.mean(0)
    scale = 1 / np.sqrt(np.square(sums).sum(1).mean() + TINY)
    sums *= scale
    gain = (sums * teacher_vectors).sum(1).mean()
    if not alpha:
        return np.asarray(gain * scale * word_vectors)

    used = np.unique(rows.indices)
    x, xv = _sparse(rows[:, used]), tf.constant(WORD_SCALE * sums)
    x_t = _sparse(csr_array(rows[:, used].T))

    def on_terms(weights: tf.Tensor) -> tf.Tensor:
        return tf.sparse.sparse_dense_matmul(x_t, weights)

    def normal_equations(weights: tf.Tensor) -> tf.Tensor:
        """(K(B, B) + RIDGE / α) Wt, without ever forming K(B, B)."""
        by_terms = tf.sparse.sparse_dense_matmul(x, on_terms(weights))
        return by_terms + xv @ tf.matmul(xv, weights, transpose_a=True) + RIDGE / alpha * weights

    weights = _conjugate_gradients(normal_equations, tf.constant(teacher_vectors - gain * sums))
    on_words = WORD_SCALE * tf.matmul(xv, weights, transpose_a=True).numpy()
    table = word_vectors @ (scale * (on_words + gain * np.eye(len(on_words), dtype=np.float32)))
    table[used] += on_terms(weights).numpy()
    return np.asarray(table)


def _conjugate_gradients(
    operator: Callable[[tf.Tensor], tf.Tensor], targets: tf.Tensor
) -> tf.Tensor:
    """Solve for each column apart. TensorFlow's own solver takes only one."""
    solution, residual, direction = tf.zeros_like(targets), targets, targets
    squares = tf.reduce_sum(residual * residual, 0)
    with bar("Learning from the teacher", total=STEPS, unit=" steps") as shown:
        for _ in range(STEPS):
            moved = operator(direction)
            size = tf.math.divide_no_nan(squares, tf.reduce_sum(direction * moved, 0))
            solution, residual = solution + size * direction, residual - size * moved
            before, squares = squares, tf.reduce_sum(residual * residual, 0)
            direction = residual + tf.math.divide_no_nan(squares, before) * direction
            shown.update()
    return solution


def _sparse(rows: csr_array) -> tf.SparseTensor:
    cells = rows.tocoo()
    return tf.SparseTensor(np.column_stack(cells.coords).astype(np.int64), cells.data, rows.shape)
