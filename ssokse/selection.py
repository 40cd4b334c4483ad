"""Which documents are most worth labelling next.

A pool is drawn with each document's chance in proportion to the model's doubt about it. From
the pool, picks are made by greedy variance reduction: the scores are taken as a Gaussian process
with the model's own linear kernel, and each pick is the document whose label would most lower
the posterior variance of the others. Outliers lower it little, and so do near-copies of a pick.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.linalg
from scipy.sparse import csr_array

from ssokse.corpus import vectors
from ssokse.corpus.corpus import count_all, from_memory
from ssokse.inference.scoring import Scorer, Scores
from ssokse.native.arrays import Array, unit
from ssokse.native.sparse import stack
from ssokse.native.tables import product
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCounter
from ssokse.training.space import fit_space

POOL = pa.schema(
    {"id": pa.string(), "text": pa.large_string(), "doubt": pa.float32(), "draw": pa.float64()}
)
GROUP, GROUP_PICKS = 4000, 400  # Work is quadratic in a group, so large counts take several.
KNOWN = 3000  # Labelled documents that a pick is compared with, at most.
LEAST_DOUBT = 0.01  # A document that surely has one label may still have a second.
NOISE = 3.0  # Variance of the label of a document of average doubt.


def pool_size(count: int) -> int:
    return GROUP * -(-count // GROUP_PICKS)


def drawn(documents: pa.RecordBatch, scorer: Scorer | None, seed: int) -> pa.Table:
    """The documents with a draw each. The pool is those with the smallest, in any order."""
    texts = documents["text"]
    doubt = (pc.binary_length(pc.utf8_trim_whitespace(texts)).to_numpy() > 0).astype(np.float32)
    if scorer:
        seed += scorer.model.training.labelled  # Each round gets a fresh pool.
        rates = scorer.model.base_rates
        doubt = np.concatenate([_doubt(scores, rates) for scores in scorer.score_all(texts)])
    salt, encoded = seed.to_bytes(8), texts.cast(pa.large_binary()).to_pylist()
    hashes = b"".join([hashlib.sha256(salt + text).digest()[:8] for text in encoded])
    draw = -np.log((np.frombuffer(hashes, np.uint64) + 1.0) / 2**64) / np.maximum(doubt, 1e-30)
    table = pa.table([documents["id"], texts, doubt.astype(np.float32), draw], schema=POOL)
    return table.filter(doubt > 0)


def pool(tables: Iterable[pa.Table], size: int) -> pa.Table:
    """The `size` smallest draws, with one of any copies of a text."""
    table = pa.concat_tables([POOL.empty_table(), *tables])
    order = pc.sort_indices(table, [("draw", "ascending"), ("id", "ascending")]).to_numpy()
    _, first = np.unique(table["draw"].to_numpy()[order], return_index=True)
    return table.take(order[first[:size]])


def choose(candidates: pa.Table, count: int, scorer: Scorer | None, settings: Settings) -> pa.Table:
    """Up to `count` of a pool, most valuable first. Without a model, representative ones."""
    if not len(candidates):
        return candidates
    texts = candidates["text"].combine_chunks()
    if scorer:
        model, embed = scorer.model, scorer.folded.embed
        assert model.labelled is not None
        counts, _ = count_all(TermCounter(model.text_analyser(), model.vocabulary), texts)
        space, seed, labelled = model.space, model.settings.seed, model.labelled
        labelled = labelled.filter(vectors.sources(labelled) != vectors.Source.BACKGROUND)
    else:
        analyser, unlabelled = (
            Analyser.for_language(settings.language),
            pa.nulls(len(texts), vectors.LABEL_LIST),
        )
        corpus = from_memory(texts, (unlabelled, unlabelled), settings, analyser)
        counts, _ = count_all(TermCounter(analyser, corpus.vocabulary), texts)
        space, seed, labelled = fit_space(corpus, settings), settings.seed, corpus.labelled
        encode, centre = space.starting_codes(seed)

        def embed(rows: csr_array) -> Array:
            return unit(encode(rows) - centre)

    keys, first = np.unique(vectors.keys(counts, seed), return_index=True)
    fresh = np.sort(first[~np.isin(keys, labelled["key"].to_numpy())])
    fresh = fresh[np.diff(counts.indptr)[fresh] > 0]
    rows, doubt = space.rows(counts), candidates["doubt"].to_numpy()
    known = space.rows(vectors.counts_of(labelled[:KNOWN], rows.shape[1]))
    groups, picked = -(-count // GROUP_PICKS), [np.zeros(0, np.int64)]
    for n in range(min(groups, len(fresh))):
        group, picks = fresh[n::groups], len(range(n, count, groups))
        both = stack([known, rows[group]], rows.shape[1])
        codes = embed(both)
        covariance = codes @ codes.T + space.direct_scale**2 * product(both, csr_array(both.T))
        noise = NOISE * doubt[group].mean() / doubt[group]
        picked.append(group[_greedy(_posterior(covariance, known.shape[0]), noise, picks)])
        known = stack([rows[picked[-1]], known], rows.shape[1])[:KNOWN]
    return candidates.take(np.concatenate(picked))


def _doubt(scores: Scores, base_rates: Array) -> Array:
    """High where several labels might apply, rare ones above all, and none surely does."""
    p = scores.probabilities
    spread = (p * (1 - p) / np.sqrt(base_rates)).sum(1)
    return np.asarray(spread**2 * (1 + LEAST_DOUBT - p.max(1)) * (np.diff(scores.rows.indptr) > 0))


def _posterior(covariance: Array, known: int) -> Array:
    """The covariance of the rest once the first `known` documents have labels."""
    if not known:
        return covariance
    root = np.linalg.cholesky(covariance[:known, :known] + NOISE * np.eye(known, dtype=np.float32))
    explained = scipy.linalg.solve_triangular(root, covariance[:known, known:], lower=True)
    return np.asarray(covariance[known:, known:] - explained.T @ explained)


def _greedy(covariance: Array, noise: Array, count: int) -> list[int]:
    """Each pick lowers the covariance by a rank-one term, which is kept and never subtracted."""
    squares, variances = np.einsum("ij,ij->i", covariance, covariance), covariance.diagonal().copy()
    updates, picked = np.zeros((count, len(noise)), np.float32), list[int]()
    for n in range(min(count, len(noise))):
        gains = (squares - variances**2) / (variances + noise)
        gains[picked] = -np.inf
        picked.append(best := int(gains.argmax()))
        earlier = updates[:n]
        update = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(
            variances[best] + noise[best]
        )
        squares += update * (
            update * (update @ update) - 2 * (covariance @ update - earlier @ update @ earlier)
        )
        variances -= update**2
        updates[n] = update
    return picked
