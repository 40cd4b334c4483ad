"""Fit the semantic space: term weights, the budget, and kernel PCA within the budget's span."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ssokse.corpus.corpus import Corpus, count_all
from ssokse.corpus.vectors import counts_of
from ssokse.model.features import KernelFeatures
from ssokse.model.kernels import make_kernel
from ssokse.model.space import Space
from ssokse.model.weighting import inverse_frequency, weigh
from ssokse.native.arrays import Array, blocks
from ssokse.native.sparse import with_values
from ssokse.settings import Addition, Settings
from ssokse.text.counter import TermCounter
from ssokse.text.language_check import TEXTS, is_multilingual
from ssokse.text.terms import Kind
from ssokse.training.budget import refine
from ssokse.training.coherence import coherence
from ssokse.training.moments import Moments, measure

# These are from the prototype (see docs/quality.md), or were chosen on held-out documents.
DIRECT_SCALE = 1.3  # Of the direct path against the semantic one.
PIVOT = 40  # Axes that vary less than this one are shrunk by more than half.
NUMBER_WEIGHT = 0.4  # Bare numbers keep company with topics, but seldom name one.
TOPICALITY_POWER = 0.25  # Of a term's coherence, in its weight.
LONG_TEXT = 50  # Distinct terms. Shorter texts are alike mostly through the term that they share.
_ROUGH = Settings(budget=500, rank=100)  # Enough to tell topical terms from filler.


def fit_space(corpus: Corpus, settings: Settings) -> Space:
    corpus.require_terms()
    sample = counts_of(corpus.sample, len(corpus.vocabulary))
    term_weights = inverse_frequency(corpus.frequencies, corpus.documents)
    # BLAS rounds differently with each number of threads, and k-means would magnify that.
    with threadpool_limits(1):
        if settings.uses(Addition.TERM_WEIGHTS):
            if corpus.analyser:
                term_weights[[term.isdigit() for term in corpus.vocabulary]] *= NUMBER_WEIGHT
            # Texts of one language are alike, so each language's filler would pass for topical.
            if not _is_multilingual(corpus, settings):
                term_weights *= _topicality(corpus, sample, term_weights)
        return _fit(sample, corpus.counts(), term_weights, settings)


def rare_weight(space: Space) -> float:
    """What the rarest quarter of the stems weigh."""
    weights = space.term_weights[space.kinds == Kind.STEM]
    return float(np.median(weights[-max(len(weights) // 4, 1) :]))


def widen(space: Space, weights: Array, kinds: Array, spellings: csr_array | None = None) -> Space:
    """With more terms, which no document of the budget has."""
    if spellings is None:
        spellings = csr_array((len(weights), len(space.kinds)), dtype=np.float32)
    return replace(
        space,
        term_weights=np.append(space.term_weights, weights).astype(np.float32),
        kinds=np.append(space.kinds, kinds).astype(np.uint8),
        features=space.features.widened(spellings),
    )


def extend_space(space: Space, corpus: Corpus) -> Space:
    """Take in more documents and their new stems. The budget and the axes stay."""
    known, rare, spellings = len(space.kinds), rare_weight(space), None
    words = corpus.terms["word"][known:].combine_chunks()
    if Kind.PIECE in space.kinds:
        counts, _ = count_all(
            TermCounter(corpus.plain_analyser(), corpus.vocabulary[:known]), words
        )
        spellings = with_values(counts, counts.data * space.term_weights[counts.indices] / rare)
        spellings.data[space.kinds[spellings.indices] != Kind.PIECE] = 0
    space = widen(space, np.full(len(words), rare), np.full(len(words), Kind.STEM), spellings)
    new = measure(lambda counts: space.features(space.rows(counts)), corpus.counts())
    mean, moments, documents = Moments(space.mean, space.moments, space.documents).merged(new)
    return replace(
        space, mean=mean.astype(np.float32), moments=moments.astype(np.float32), documents=documents
    )


def _fit(
    sample: csr_array, corpus: Iterable[csr_array], term_weights: Array, settings: Settings
) -> Space:
    rows = weigh(sample, term_weights)
    budget = rows[: settings.budget]
    if settings.uses(Addition.REFINEMENT) and settings.kernel != "intersection":
        budget = refine(budget, rows)  # Centroids would swell the intersection kernel's table.
    kernel = make_kernel(settings.kernel, budget, settings.gamma)
    mean, moments, documents = measure(lambda counts: kernel(weigh(counts, term_weights)), corpus)

    basis = None
    shrinkage: Array = np.ones(min(settings.rank, len(mean)))
    if settings.uses(Addition.WHITENING):
        # Twice the rank leaves labels room to turn the encoder away from its start.
        variances, basis = _principal_axes(kernel.gram(), moments, 2 * settings.rank)
        mean, moments = mean @ basis, np.diag(variances)
        shrinkage, basis = np.ones(min(settings.rank, len(mean))), basis.astype(np.float32)
        if settings.uses(Addition.SHRINKAGE):
            pivot = variances[min(PIVOT, len(variances) // 4)]
            shrinkage = (variances / (variances + pivot))[: settings.rank]
    return Space(
        term_weights=term_weights,
        kinds=np.full(len(term_weights), Kind.STEM, np.uint8),
        features=KernelFeatures(kernel, basis),
        mean=mean.astype(np.float32),
        moments=moments.astype(np.float32),
        documents=documents,
        shrinkage=shrinkage.astype(np.float32),
        normalised=settings.uses(Addition.SHRINKAGE),
        direct_scale=DIRECT_SCALE,
    )


def _principal_axes(gram: Array, moments: Array, count: int) -> tuple[Array, Array]:
    """Variances, largest first, and axes of uncentred kernel PCA, by Nyström's method."""
    # Near-copies in the budget make K(B, B) singular; pivoted Cholesky finds rows that are enough.
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram.astype(np.float64), tol=1e-3)
    kept = pivots[:rank] - 1
    whitening = scipy.linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
    variances, turn = np.linalg.eigh(whitening.T @ moments[np.ix_(kept, kept)] @ whitening)
    basis = np.zeros((len(gram), min(count, rank)))
    basis[kept] = whitening @ turn[:, ::-1][:, :count]
    return np.maximum(variances[::-1][:count], 1e-12), basis


def _is_multilingual(corpus: Corpus, settings: Settings) -> bool:
    if settings.language != "none" or not corpus.has_texts:
        return False
    return is_multilingual(corpus.sample_texts()[:TEXTS].to_pylist())


def _topicality(corpus: Corpus, sample: csr_array, idf: Array) -> Array:
    """A factor for each term, from how alike its documents are in a rough space.

    The rough space is made twice, the second time with the factors from the first.
    """
    factors = np.ones_like(idf)
    parts = [sample[part] for part in blocks(sample.shape[0], 4096)]
    power = TOPICALITY_POWER * min(sample.nnz / sample.shape[0] / LONG_TEXT, 1)
    for documents in parts, corpus.counts():
        space = _fit(sample, parts, idf * factors, _ROUGH)
        space = replace(space, shrinkage=np.sqrt(space.shrinkage))
        cosines = coherence(map(space.rows, documents), *space.starting_codes(_ROUGH.seed))
        factors = np.maximum(cosines, 1e-4) ** power
    return factors
