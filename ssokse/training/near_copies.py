"""Group documents that are nearly the same, so that none is on both sides of a fold.

MinHash with banding proposes pairs in about linear time, and their terms are then compared.
"""

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.native.sparse import with_values

SHARED = 0.8  # Of the longer document's terms. One word in five may differ.
# A term that no other document has, such as a reference number, does little to hide a copy.
LONE_TERM = 0.5
BANDS, HASHES = 16, 3  # A pair at the limit, with a Jaccard index of 2/3, meets 99.6% of the time.


def group_near_copies(rows: csr_array, keys: Array) -> Array:
    """For each row, the number of its group. Rows with equal `keys` are exact copies.

    A document joins a group only if it is near the group's leader. Joining through any member
    would chain the short texts of a whole label together.
    """
    _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    terms = rows[distinct]
    terms = with_values(terms, np.ones(terms.nnz, np.float32))
    is_shared = np.bincount(terms.indices, minlength=terms.shape[1]) > 1
    sizes = terms @ np.where(is_shared, 1, LONE_TERM)
    terms = terms[:, np.flatnonzero(is_shared)]

    leader_of = np.arange(len(distinct))
    comparable = np.flatnonzero(np.diff(terms.indptr))
    random = np.random.default_rng(0)
    for _ in range(BANDS):
        leaders = comparable[leader_of[comparable] == comparable]
        bands = _band(terms[leaders], random)
        _, first, bucket = np.unique(bands, return_index=True, return_inverse=True)
        heads = leaders[first[bucket]]
        others, heads = leaders[leaders != heads], heads[leaders != heads]
        in_common = terms[others].multiply(terms[heads]).sum(1)
        near = in_common >= SHARED * np.maximum(sizes[others], sizes[heads])
        leader_of[others[near]] = heads[near]
        leader_of = leader_of[leader_of]  # Followers go with their leader.
    return np.asarray(np.unique(leader_of, return_inverse=True)[1][copy_of])


def _band(terms: csr_array, random: np.random.Generator) -> Array:
    """For each row, several MinHashes as one number. No row may be empty."""
    band, width = np.zeros(terms.shape[0], np.uint64), terms.shape[1]
    for _ in range(HASHES):
        ranks = random.permutation(width).astype(np.uint32)
        band = band * np.uint64(width) + np.minimum.reduceat(
            ranks[terms.indices], terms.indptr[:-1]
        )
    return band
