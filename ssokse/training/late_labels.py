"""Labels that an update added. The documents from before them were never checked for them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.corpus.targets import Targets
from ssokse.native.arrays import Array, unit
from ssokse.native.arrow import with_columns
from ssokse.training.examples import Examples

ENOUGH_OTHERS = 30  # Fewer documents cannot stand for everything that a label is not about.
GUESSED = 5000  # Old documents for each label, at most. They are in the order of a hash.
MARGIN = 1.5  # Left unchecked for each that is estimated to have the label, as likeness is rough.
MOST = 0.25  # Of them, left unchecked. Where likeness tells little, the estimate is nearly all.


def checked_so_far(labelled: pa.Table, label_count: int) -> pa.Table:
    """The rows, marked as saying nothing about any label beyond the first `label_count`."""
    ends = pc.if_else(labelled["not_labels"].is_null(), label_count, None)
    marked = pc.coalesce(labelled["checked_columns"], ends)
    return with_columns(labelled, {"checked_columns": marked})


def with_reliable_negatives(examples: Examples, seed: int) -> Targets:
    """The targets, with a late label denied on the old documents that are unlike its examples.

    A label that arrives with little but its own examples would otherwise be given to everything.
    This is the first step of two-step positive-unlabelled learning. No model stores its guesses.
    """
    targets = examples.targets
    if not (lopsided := _lopsided(targets)):
        return targets
    encode, centre = examples.space.starting_codes(seed)
    codes = unit(encode(examples.rows) - centre)
    positive, denied = targets.positive.tocsc(), []
    for label in lopsided:
        own = positive[:, [label]].indices
        older = np.flatnonzero(~targets.partial & (targets.checked_columns <= label))[:GUESSED]
        _, checked = targets.dense(older, np.array([label]))
        rows = np.concatenate([own, older[checked.ravel() == 0]])
        applies = np.arange(len(rows)) < len(own)
        likeness = _likeness(codes[rows], applies) + _likeness(examples.rows[rows], applies)
        # Half of the old documents that have the label are above its examples' median.
        estimate = 2 * np.sum(likeness[~applies] > np.median(likeness[applies]))
        likest_first = rows[~applies][np.argsort(-likeness[~applies], kind="stable")]
        denied.append(likest_first[int(min(MARGIN * estimate, MOST * len(likest_first))) :])
    cells = np.concatenate(denied), np.repeat(lopsided, list(map(len, denied)))
    guesses = csr_array((np.ones(len(cells[0]), np.float32), cells), targets.negative.shape)
    return replace(targets, negative=targets.negative + guesses)


def _lopsided(targets: Targets) -> list[int]:
    """The late labels that were checked on few documents besides examples of their own batch."""
    rows, label_count = np.arange(len(targets.partial)), targets.positive.shape[1]
    arrivals = np.unique([*targets.checked_columns[~targets.partial], label_count])
    found: list[int] = []
    for first, end in pairwise(arrivals.tolist()):
        batch = targets.positive[:, first:end]
        is_example = np.diff(batch.indptr) > 0
        others = targets.times_checked(rows[~is_example])[first:end]
        few = others < max(is_example.sum(), ENOUGH_OTHERS)
        found += (first + np.flatnonzero(few & (batch.sum(0) > 0))).tolist()
    return found


def _likeness(rows: Array | csr_array, applies: Array) -> Array:
    """Each row's mean cosine with the examples, of which an example does not count itself."""
    total = rows @ rows[applies].sum(0) - applies * (rows * rows).sum(1)
    return np.asarray(total / np.maximum(applies.sum() - applies, 1))
