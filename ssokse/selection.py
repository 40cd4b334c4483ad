"""Which documents to label next: those that teach the model most, and a few drawn by lot.

A pool is drawn with each document's chance in proportion to the model's doubt about it. From
the pool, picks are made by greedy variance reduction: the scores are taken as a Gaussian process
with the model's own linear kernel, and each pick is the document whose label would most lower
the posterior variance of the others. Outliers lower it little, and so do near-copies of a pick.

Picks are harder than the usual document, so only the random ones can measure the model.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.linalg
from scipy.sparse import csr_array

from ssokse.corpus import vectors
from ssokse.corpus.corpus import count_all, from_memory
from ssokse.inference.scoring import Scorer, Scores
from ssokse.model.space import Space
from ssokse.native.arrays import Array, unit
from ssokse.native.sparse import stack
from ssokse.native.tables import product
from ssokse.settings import Settings
from ssokse.teacher.teacher import open_teacher
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCounter
from ssokse.training.space import fit_space

POOL = pa.schema(
    {
        "id": pa.string(),
        "text": pa.large_string(),
        "doubt": pa.float32(),
        "lot": pa.float64(),  # Exponential, from a hash: the smallest are a uniform sample.
        "draw": pa.float64(),  # The lot over the doubt: the smallest are a weighted one.
    }
)
GROUP, GROUP_PICKS = 4000, 400  # Work is quadratic in a group, so large counts take several.
LOTS = 0.2  # Of a pool's size: twice the longest sheet, as some prove unusable or labelled.
KNOWN = 3000  # Labelled documents that a pick is compared with, at most.
LEAST_DOUBT = 0.01  # A document that surely has one label may still have a second.
NOISE = 3.0  # Variance of the label of a document of average doubt.


def pool_size(count: int) -> int:
    return GROUP * -(-count // GROUP_PICKS)


def random_count(count: int, random_share: float) -> int:
    return round(random_share * count)


def drawn(documents: pa.RecordBatch, scorer: Scorer | None, seed: int) -> pa.Table:
    """The documents with a lot and a draw each, which do not depend on their order."""
    texts = documents["text"]
    if scorer:
        seed += scorer.model.training.labelled  # Each round gets a fresh pool.
        rates = scorer.model.base_rates
        doubt = np.concatenate([_doubt(scores, rates) for scores in scorer.score_all(texts)])
    else:
        has_text = pc.binary_length(pc.utf8_trim_whitespace(texts)).to_numpy() > 0
        doubt = np.where(has_text, 1.0, 0.0)
    salt, encoded = seed.to_bytes(8), texts.cast(pa.large_binary()).to_pylist()
    hashes = b"".join([hashlib.sha256(salt + text).digest()[:8] for text in encoded])
    lot = -np.log((np.frombuffer(hashes, np.uint64) + 1.0) / 2**64)
    draw = lot / np.maximum(doubt, 1e-30)
    table = pa.table([documents["id"], texts, doubt.astype(np.float32), lot, draw], schema=POOL)
    return table.filter(doubt > 0)


def pool(tables: Iterable[pa.Table], size: int) -> pa.Table:
    """The `size` smallest draws and then the smallest lots, with one of any copies of a text."""
    table = pa.concat_tables([POOL.empty_table(), *tables])
    order = pc.sort_indices(table, [("draw", "ascending"), ("id", "ascending")]).to_numpy()
    _, by_lot = np.unique(table["lot"].to_numpy()[order], return_index=True)
    return table.take(order[np.union1d(np.sort(by_lot)[:size], by_lot[: int(LOTS * size)])])


def choose(
    candidates: pa.Table,
    count: int,
    scorer: Scorer | None,
    settings: Settings,
    random_share: float = 0.0,
) -> pa.Table:
    """Up to `count` of a pool, with a column `random` that marks those drawn by lot.

    The most valuable come first, or without a model the most representative. The random ones are
    spread evenly among them, so that a sheet which is only begun has its share.
    """
    if not len(candidates):
        return candidates
    texts = candidates["text"].combine_chunks()
    view = _View.of_model(texts, scorer) if scorer else _View.of_texts(texts, settings)
    keys = vectors.keys(view.counts, view.seed)
    usable = (np.diff(view.counts.indptr) > 0) & ~np.isin(keys, view.labelled["key"].to_numpy())
    if scorer:
        usable &= ~scorer.model.was_trained_on(texts)

    def distinct(rows: Array) -> Array:
        rows = rows[usable[rows]]
        return np.asarray(rows[np.sort(np.unique(keys[rows], return_index=True)[1])])

    by_lot = distinct(np.argsort(candidates["lot"].to_numpy()))
    count = min(count, len(by_lot))
    random = by_lot[: random_count(count, random_share)]
    rest = distinct(np.flatnonzero(~np.isin(keys, keys[random])))
    picks = _picks(view, rest, candidates["doubt"].to_numpy(), count - len(random))

    places = [(np.arange(len(part)) + 0.5) / max(len(part), 1) for part in (picks, random)]
    rows = np.concatenate([picks, random])[np.argsort(np.concatenate(places), kind="stable")]
    return candidates.take(rows).append_column("random", pa.array(np.isin(rows, random)))


class _View(NamedTuple):
    """The pool as a model sees it."""

    counts: csr_array
    space: Space
    codes: Array
    labelled: pa.Table
    known: csr_array  # The rows of the labelled documents that picks keep away from,
    known_codes: Array  # and their codes.
    seed: int  # Of the keys in `labelled`.

    @classmethod
    def of_model(cls, texts: pa.Array, scorer: Scorer) -> "_View":
        model = scorer.model
        assert model.labelled is not None
        counts, _ = count_all(TermCounter(model.text_analyser(), model.vocabulary), texts)
        is_background = vectors.sources(model.labelled) == vectors.Source.BACKGROUND
        labelled = model.labelled.filter(~is_background)
        # Picks that kept away from the random documents would make those seem hard when held out.
        known = labelled.filter(vectors.sources(labelled) != vectors.Source.RANDOM)[:KNOWN]
        rows = model.space.rows(vectors.counts_of(known, counts.shape[1]))
        codes, known_codes = map(scorer.folded.embed, [model.space.rows(counts), rows])
        return cls(counts, model.space, codes, labelled, rows, known_codes, model.settings.seed)

    @classmethod
    def of_texts(cls, texts: pa.Array, settings: Settings) -> "_View":
        """With no model, the codes are a teacher's, or those of a space fitted to the pool."""
        analyser = Analyser.for_language(settings.language, settings.html)
        unlabelled = pa.nulls(len(texts), vectors.LABEL_LIST)
        corpus = from_memory(texts, (unlabelled, unlabelled), settings, analyser)
        counts, _ = count_all(TermCounter(analyser, corpus.vocabulary), texts)
        space = fit_space(corpus, settings)
        rows = space.rows(counts)
        if teacher := open_teacher(settings.teacher, settings.language):
            starts = pc.utf8_slice_codeunits(analyser.visible(texts), 0, vectors.EXCERPT)
            embedded = unit(teacher.embed(starts.to_pylist()))
            codes = unit(embedded - embedded.mean(0))
        else:
            encode, centre = space.starting_codes(settings.seed)
            codes = unit(encode(rows) - centre)
        return cls(counts, space, codes, corpus.labelled, rows[:0], codes[:0], settings.seed)


def _picks(view: _View, candidates: Array, doubt: Array, count: int) -> Array:
    """`count` of the rows `candidates`."""
    rows = stack([view.space.rows(view.counts), view.known], view.counts.shape[1])
    codes = np.vstack([view.codes, view.known_codes])
    known = np.arange(len(view.codes), len(codes))
    groups, picked = -(-count // GROUP_PICKS), [np.zeros(0, np.int64)]
    for n in range(groups):
        group, share = candidates[n::groups], len(range(n, count, groups))
        both = np.concatenate([known, group])
        covariance = codes[both] @ codes[both].T
        covariance += view.space.direct_scale**2 * product(rows[both], csr_array(rows[both].T))
        noise = NOISE * doubt[group].mean() / doubt[group]
        picked.append(group[_greedy(_posterior(covariance, len(known)), noise, share)])
        known = np.concatenate([picked[-1], known])[:KNOWN]
    return np.concatenate(picked)


def _doubt(scores: Scores, base_rates: Array) -> Array:
    """High where several labels might apply, rare ones above all, and none surely does."""
    p = scores.probabilities
    spread = (p * (1 - p) / np.sqrt(scores.shortlist.take(base_rates))).sum(1)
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
