"""What a model learns without labels: term weights, the budget, and the corpus's moments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ssokse.corpus.corpus import Corpus
from ssokse.corpus.vectors import counts_of
from ssokse.errors import DataError
from ssokse.model.kernels import Encode, Kernel, make_kernel
from ssokse.model.weighting import coherence, inverse_frequency, weigh
from ssokse.native.arrays import Array, blocks, steady_product
from ssokse.native.sparse import padded
from ssokse.native.threads import in_parallel
from ssokse.progress import bar
from ssokse.settings import Settings
from ssokse.training.budget import refine

PIVOT = 40  # Axes that vary less than this one are shrunk by more than half.


@dataclass(frozen=True)
class Space:
    """The encoder reads m features f = K(x, B) @ basis, or K(x, B) itself without a basis.

    The reconstruction loss of a whole corpus depends on it only through the mean of f f^T. So
    one pass over the shards stands for every document at every training step.
    """

    term_weights: Array  # (terms,)
    budget: csr_array  # (b, terms)
    basis: Array | None  # (b, m): whitens K(B, B), then turns to the principal axes.
    mean: Array  # (m,): of f
    moments: Array  # (m, m): the mean of f f^T
    shrinkage: Array  # (r,)
    documents: int

    def features(self, similarities: Array) -> Array:
        return similarities if self.basis is None else similarities @ self.basis

    def unfold(self, encoder: Array) -> Array:
        """The (b, r) matrix that does to K(x, B) what `encoder` does to f."""
        return encoder if self.basis is None else steady_product(self.basis, encoder)

    def first_encoder(self, seed: int) -> Array:
        """(m, r): kernel PCA, the optimum of reconstruction; or else small random weights."""
        shape = len(self.mean), len(self.shrinkage)
        if self.basis is not None:
            return np.eye(*shape, dtype=np.float32)
        return np.random.default_rng(seed).normal(0, 0.01, shape).astype(np.float32)

    def starting_codes(self, kernel: Kernel, seed: int) -> tuple[Encode, Array]:
        """How the first encoder encodes rows, and the mean of its codes."""
        encoder = self.first_encoder(seed) * self.shrinkage
        return kernel.then(self.unfold(encoder)), steady_product(self.mean, encoder)


def fit_space(corpus: Corpus, settings: Settings) -> Space:
    if not len(corpus.sample):
        raise DataError("no document holds a usable term; check --language and --min-df")
    sample = counts_of(corpus.sample, len(corpus.vocabulary))
    term_weights = inverse_frequency(corpus.frequencies, corpus.documents)
    # BLAS rounds differently with each number of threads, and k-means would magnify that.
    with threadpool_limits(1):
        if settings.uses("term-weights"):
            if corpus.analyser:  # Bare numbers keep company with topics but seldom name one.
                term_weights[[term.isdigit() for term in corpus.vocabulary]] *= 0.4
            term_weights *= _topicality(corpus, sample, term_weights)
        return _fit(sample, corpus.counts(), term_weights, settings)


def extend_space(space: Space, corpus: Corpus, settings: Settings) -> Space:
    """Take in more documents and their new terms. The budget and the axes stay."""
    known, width = len(space.term_weights), len(corpus.vocabulary)
    # A new term is rare so far, so it weighs what the rarest of the known ones do.
    rare = np.median(space.term_weights[-max(known // 4, 1) :])
    term_weights = np.pad(space.term_weights, (0, width - known), constant_values=rare)
    budget = padded(space.budget, (space.budget.shape[0], width))
    kernel = make_kernel(settings, budget)
    total, products, count = _sums(
        lambda counts: space.features(kernel(weigh(counts, term_weights))), corpus.counts()
    )
    documents = space.documents + count
    return replace(
        space,
        term_weights=term_weights,
        budget=budget,
        mean=((space.mean * space.documents + total) / documents).astype(np.float32),
        moments=((space.moments * space.documents + products) / documents).astype(np.float32),
        documents=documents,
    )


def _fit(
    sample: csr_array, corpus: Iterable[csr_array], term_weights: Array, settings: Settings
) -> Space:
    rows = weigh(sample, term_weights)
    budget = rows[: settings.budget]
    if settings.uses("refinement") and settings.kernel != "intersection":
        budget = refine(budget, rows)  # Centroids would swell the intersection kernel's table.
    kernel = make_kernel(settings, budget)
    total, products, count = _sums(lambda counts: kernel(weigh(counts, term_weights)), corpus)
    mean: Array
    moments: Array
    mean, moments, basis = total / count, products / count, None
    shrinkage: Array = np.ones(min(settings.rank, len(mean)))
    if settings.uses("whitening"):
        # Twice the rank leaves labels room to turn the encoder away from its start.
        variances, basis = _principal_axes(kernel.gram(), moments, 2 * settings.rank)
        mean, moments = mean @ basis, np.diag(variances)
        shrinkage, basis = np.ones(min(settings.rank, len(mean))), basis.astype(np.float32)
        if settings.uses("shrinkage"):
            pivot = variances[min(PIVOT, len(variances) // 4)]
            shrinkage = (variances / (variances + pivot))[: settings.rank]
    mean, moments = mean.astype(np.float32), moments.astype(np.float32)
    return Space(term_weights, budget, basis, mean, moments, shrinkage.astype(np.float32), count)


def _sums(
    features: Callable[[csr_array], Array], corpus: Iterable[csr_array]
) -> tuple[Array, Array, int]:
    """The sums of f and of f f^T, and the number of documents."""

    def of_block(counts: csr_array) -> tuple[Array, Array]:
        block = features(counts)
        return block.T @ block, block

    total, products, count = np.zeros(1), np.zeros(1), 0
    with bar("Measuring the corpus", unit=" documents", unit_scale=True) as shown:
        for square, block in in_parallel(of_block, corpus):
            total, products = total + block.sum(0, dtype=np.float64), products + square
            count += len(block)
            shown.update(len(block))
    return total, products, count


def _principal_axes(gram: Array, moments: Array, count: int) -> tuple[Array, Array]:
    """Variances, largest first, and axes of uncentred kernel PCA within the budget's span."""
    # Near-copies in the budget make K(B, B) singular; pivoting finds the rows that are enough.
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram.astype(np.float64), tol=1e-3)
    kept = pivots[:rank] - 1
    whitening = scipy.linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
    variances, turn = np.linalg.eigh(whitening.T @ moments[np.ix_(kept, kept)] @ whitening)
    basis = np.zeros((len(gram), min(count, rank)))
    basis[kept] = whitening @ turn[:, ::-1][:, :count]
    return np.maximum(variances[::-1][:count], 1e-12), basis


def _topicality(corpus: Corpus, sample: csr_array, idf: Array) -> Array:
    """A factor for each term, from how alike its documents are in a rough space.

    The rough space is made twice, the second time with the factors from the first.
    """
    rough, factors = Settings(budget=500, rank=100), np.ones_like(idf)
    parts = [sample[part] for part in blocks(sample.shape[0], 4096)]
    # Short texts resemble each other mostly through the term itself, which proves little.
    power = 0.25 * min(sample.nnz / sample.shape[0] / 50, 1)
    for documents in parts, corpus.counts():
        weights = idf * factors
        space = _fit(sample, parts, weights, rough)
        space = replace(space, shrinkage=np.sqrt(space.shrinkage))
        rows = (weigh(counts, weights) for counts in documents)
        cosines = coherence(rows, *space.starting_codes(Kernel(space.budget), rough.seed))
        factors = np.maximum(cosines, 1e-4) ** power
    return factors
