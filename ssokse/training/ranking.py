"""Fit the ranker of a model with very many labels, on documents that the index has not seen."""

import warnings
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ssokse.corpus.vectors import titles_in
from ssokse.model.features import Encode
from ssokse.model.label_index import NameIndex
from ssokse.model.ranker import Network
from ssokse.model.retrieval import Queries, Retriever
from ssokse.model.shortlist import Shortlist, joined
from ssokse.native.arrays import Array
from ssokse.native.threads import in_parallel
from ssokse.settings import Settings
from ssokse.training.examples import Examples
from ssokse.training.held_out import HeldOut
from ssokse.training.indexing import LIMITS, index_examples
from ssokse.training.label_mode import find_mode

# Chosen on held-out training documents.
FOLDS = 10  # An index that lacked more of the documents would score them unlike the final one.
LEAST_HELD_OUT, MOST_HELD_OUT = 8000, 24_000  # Documents. Each fold costs an index.
CALIBRATING = 4  # One held-out document in so many is kept from the ranker too.
UNITS = 32
BATCH = 1024  # Pairs of a document and a candidate.
SCHEDULE = ((0.01, 4), (0.001, 2))  # Adam's step size, and the passes at that size.
LEAST_STEPS = 200  # Of a pass. A small corpus has smaller batches, so that it gets as many.
STEADY = 1e-3  # The spread of a feature that is constant but for rounding or a stray case.


def fit_network(
    examples: Examples, names: NameIndex, embed: Encode, settings: Settings
) -> tuple[Network, HeldOut]:
    """The network, and its scores of documents that neither it nor the index had seen."""
    # Documents from a few templates may be too few groups to fill the folds.
    enough = examples.group.max() >= FOLDS * CALIBRATING
    groups = examples.group if enough else np.arange(examples.count)
    folds = _folds(groups)
    searches = list(in_parallel(lambda held: _search(examples, groups, held, names, embed), folds))
    rows, shortlist = np.concatenate(folds), joined([each.shortlist for each in searches])
    features = np.concatenate([each.features for each in searches], axis=1)
    unmet = np.vstack([each.unmet for each in searches])

    calibrating = np.unique(groups[rows], return_inverse=True)[1] % CALIBRATING == 0
    applies, checked = shortlist.truth(examples.targets, rows, features.shape[2])
    teaching = checked & ~unmet & ~calibrating[:, None]
    network = _learn(features[:, teaching].T, applies[teaching], settings.seed)

    rows = rows[calibrating]
    held_out = HeldOut.of(
        mode=find_mode(examples, settings.label_mode),
        shortlist=shortlist[calibrating],
        logits=network(features[:, calibrating]),
        targets=examples.targets,
        rows=rows,
        sources=examples.sources[rows],
        copies=len(rows) / len(np.unique(groups[rows])),
    )
    return network, held_out.without(unmet[calibrating])


def _folds(groups: Array) -> list[Array]:
    """The rows of each fold that is held out. In a large corpus, the first is only begun."""
    folds: list[Array] = []
    while len(folds) < FOLDS and sum(map(len, folds)) < LEAST_HELD_OUT:
        folds.append(np.flatnonzero(groups % FOLDS == len(folds))[:MOST_HELD_OUT])
    return folds


class _Search(NamedTuple):
    shortlist: Shortlist
    features: Array  # (features, documents, places)
    unmet: Array  # (documents, places): labels that a model of the other documents would lack.


def _search(
    examples: Examples, groups: Array, held: Array, names: NameIndex, embed: Encode
) -> _Search:
    """For the documents `held`, in an index of those that are in none of their groups."""
    others = np.flatnonzero(~np.isin(groups, groups[held]))
    index = index_examples(examples.rows[others], examples.targets.positive[others], names, embed)
    rows = examples.rows[held]
    titles = titles_in(examples.table.take(held), rows.shape[1])
    queries = Queries.of(examples.space, rows, titles, embed(rows))
    shortlist, features = Retriever(names, index, LIMITS).search(queries)
    # Such a label is there only because a held-out document has it, so its name is too often right.
    unlisted = np.array([label not in examples.labels.names for label in examples.labels])
    return _Search(shortlist, features, shortlist.take(unlisted & (index.counts == 0)))


def _learn(features: Array, applies: Array, seed: int) -> Network:
    """`features` is (pairs, features). The network takes them as they are, unscaled."""
    from sklearn.exceptions import ConvergenceWarning  # Slow to import, and rarely needed.
    from sklearn.neural_network import MLPClassifier

    mean = features.mean(0, dtype=np.float64).astype(np.float32)
    scaled = np.subtract(features, mean, order="C")
    spread = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled))
    # A feature that never varied, such as a title's where there were none, must have no say later.
    spread[spread < STEADY] = np.inf
    scaled /= spread
    batch = int(np.clip(len(scaled) // LEAST_STEPS, 1, BATCH))
    learner = MLPClassifier([UNITS], batch_size=batch, warm_start=True, random_state=seed)
    # BLAS rounds differently with each number of threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The passes are counted on purpose.
        for step_size, passes in SCHEDULE:
            learner.set_params(learning_rate_init=step_size, max_iter=passes).fit(scaled, applies)
    hidden = learner.coefs_[0] / spread[:, None]
    hidden_bias = learner.intercepts_[0] - mean @ hidden
    return Network(hidden, hidden_bias, learner.coefs_[1][:, 0], learner.intercepts_[1])
