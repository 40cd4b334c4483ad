"""Recognise the texts that an update brings again."""

from collections import defaultdict
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.corpus import vectors
from ssokse.corpus.corpus import Corpus
from ssokse.layout import CELL_LENGTH
from ssokse.model.space import Space
from ssokse.native.arrow import with_columns
from ssokse.native.sparse import with_values
from ssokse.progress import log

# A text that was cut to fit a cell: less its carriage returns, or up to Excel's own limit.
CUT_LENGTHS = range(CELL_LENGTH - 1000, 2**15)
_VECTOR = ("key", "terms", "counts", "unknown")


def first_terms_of(space: Space) -> int:
    """How many terms the model has had from its start, at least. No update changes the budget."""
    return int(space.features.kernel.budget.indices.max()) + 1


def corpus_digest(corpus: Corpus, space: Space) -> str:
    """The same for the same documents, in any order, however the vocabulary grows meanwhile."""
    first_terms, total = first_terms_of(space), 0
    for counts in corpus.counts():
        known = counts[:, :first_terms]
        total += int(vectors.keys(known, seed=0)[np.diff(known.indptr) > 0].sum())
    return f"{corpus.documents}-{total % 2**64:016x}"


def made_whole(new: pa.Table, old: pa.Table, first_terms: int) -> pa.Table:
    """`new`, with the model's vector of the whole text in place of each that a cell cut short."""
    known = pc.is_in(new["identity"], old["identity"]).to_pylist()
    lengths = pc.utf8_length(new["text"]).to_pylist()
    cut = [row for row, size in enumerate(lengths) if (size or 0) in CUT_LENGTHS and not known[row]]
    if not cut:
        return new
    stored, source = _counts(old)[:, :first_terms], np.arange(len(new))
    sizes = stored.sum(1)
    for row, counts in zip(cut, _counts(new.take(cut))[:, :first_terms], strict=True):
        words = np.pad(counts.toarray().ravel(), (0, first_terms))
        long_enough = np.flatnonzero(sizes >= words.sum() - 1)
        rivals = stored[long_enough]
        shared = with_values(rivals, np.minimum(rivals.data, words[rivals.indices])).sum(1)
        # The cut may have left half a word. Nothing is shown by sharing no words at all.
        wholes = long_enough[shared >= max(words.sum() - 1, 1)]
        if len(pc.unique(old["key"].take(wholes))) == 1:
            source[row] = len(new) + wholes[0]
        elif len(wholes):
            log.warning("Warning: a cut text starts several of the model's, so it corrects none")
    whole = pa.concat_tables([new, old]).take(source)
    columns = {name: whole[name] for name in _VECTOR}
    columns["identity"] = pc.coalesce(whole["identity"], new["identity"])
    return with_columns(new, columns)


def stored_copies(new: pa.Table, old: pa.Table, first_terms: int) -> dict[int, list[int]]:
    """For the identity of each text of `new` that the model has, the rows of `old` that hold it.

    The vocabulary only grows, so its `first_terms` were counted alike in every row.
    """
    meant = _by_cut_texts(new) | {identity: identity for identity in new["identity"].to_pylist()}
    copies = defaultdict(list)
    for row, identity in enumerate(old["identity"].to_pylist()):
        if identity in meant:
            copies[meant[identity]].append(row)
    nameless = np.flatnonzero(old["identity"].is_null())
    if len(nameless):
        for row, identity in _by_counts(new, old.take(nameless), first_terms).items():
            copies[identity].append(int(nameless[row]))
    return copies


def _by_cut_texts(new: pa.Table) -> dict[int, int]:
    """From the identity of each long text as a sheet would cut it, to that of the whole."""
    long = new.filter(pc.greater(pc.utf8_length(new["text"]), CELL_LENGTH))
    cut = vectors.identities(pc.utf8_slice_codeunits(long["text"], 0, CELL_LENGTH))
    return dict(zip(cut.tolist(), long["identity"].to_pylist(), strict=True))


def _by_counts(new: pa.Table, old: pa.Table, first_terms: int) -> dict[int, int]:
    """Match rows that have no identity, as in format 1.

    Such a row may be a text if that has the same first terms, every other term of the row, and as
    many words in all. Texts that differ only in words that were then unknown cannot be told apart.
    """
    given, stored = _counts(new), _counts(old)
    width = max(given.shape[1], stored.shape[1])
    given.resize(len(new), width)
    stored.resize(len(old), width)

    def signatures(table: pa.Table, counts: csr_array) -> list[tuple[int, float]]:
        words = counts.sum(1) + table["unknown"].to_numpy()
        keys = vectors.keys(counts[:, :first_terms], seed=0)
        return list(zip(keys.tolist(), words.tolist(), strict=True))

    alike = defaultdict(list)
    for row, signature in enumerate(signatures(new, given)):
        alike[signature].append(row)
    turns = {signature: cycle(rows) for signature, rows in alike.items()}  # To pair them off.
    found = {}
    for row, signature in enumerate(signatures(old, stored)):
        for _ in alike.get(signature, ()):
            candidate = next(turns[signature])
            if not (stored[[row]] > given[[candidate]]).nnz:
                found[row] = new["identity"][candidate].as_py()
                break
    return found


def _counts(table: pa.Table) -> csr_array:
    last = pc.max(pc.list_flatten(table["terms"])).as_py()
    return vectors.counts_of(table, (last or 0) + 1)
