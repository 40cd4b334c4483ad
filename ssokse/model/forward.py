"""The model's one forward pass, which training runs in TensorFlow and scoring in NumPy.

The symbols are the paper's, with a row for each document:

    h = k Wx      the code of a document whose features are k = K(x, B)
    z = h W̃xᵀ     its reconstruction, as weights on the budget
    y = h W̃yᵀ     the logits of its labels, to which the direct path and a bias are added
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.sparse import csr_array

from ssokse.model.space import Space
from ssokse.native.arrays import Array

Tensor = Any  # Of whichever library runs the pass.


class Weights(NamedTuple):
    encoder: Tensor  # (m, r): Wx
    decoder: Tensor  # (m, r): W̃x
    head: Tensor  # (labels, r): W̃y
    direct: Tensor  # (labels, terms), sparse: straight from terms to labels
    bias: Tensor  # (labels,)
    gains: Tensor  # (2,): on the cosine with a label's name, among codes and among terms


@dataclass(frozen=True)
class Names:
    """Each label's name as a document. One that resembles it starts with a higher score."""

    rows: csr_array  # (labels, terms)
    axes: Array  # (labels, r): unit vectors among the codes


class Backend(NamedTuple):
    """The two operations that NumPy and TensorFlow spell differently."""

    dots: Callable[[Tensor, Tensor], Tensor]  # Of each row of one matrix with each of another.
    lengths: Callable[[Tensor], Tensor]  # (rows, 1)


def encode(k: Tensor, encoder: Tensor) -> Tensor:
    return k @ encoder


def decode(h: Tensor, decoder: Tensor, backend: Backend) -> Tensor:
    return backend.dots(h, decoder)


class Forward:
    """From codes to logits. Every step before `embed` is linear, so scoring can fold it."""

    def __init__(self, space: Space, weights: Weights, name_axes: Tensor, backend: Backend) -> None:
        self.space, self.weights, self.backend = space, weights, backend
        self.encoder = weights.encoder * space.shrinkage
        self.centre = encode(space.mean[None], self.encoder)
        self.head = weights.head + weights.gains[0] * name_axes

    def embed(self, h: Tensor) -> Tensor:
        """The semantic vectors that the head reads. NumPy overwrites `h`."""
        if self.space.normalised:
            h -= self.centre
            h /= self.backend.lengths(h)
        return h

    def direct_path(self, direct: Tensor, names: Tensor) -> Tensor:
        """Takes the direct weights and the names' rows, or the products of x with each."""
        return self.space.direct_scale * direct + self.weights.gains[1] * names

    def logits(self, embeddings: Tensor, direct_path: Tensor) -> Tensor:
        logits = self.backend.dots(embeddings, self.head)
        logits += direct_path
        logits += self.weights.bias
        return logits
