"""Index the labels' names and the labelled documents, for the search for candidates."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus.corpus import count_all
from ssokse.model.features import Encode
from ssokse.model.label_index import AXIS_SCALE, ExampleIndex, Limits, NameIndex
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.native.arrays import Array, blocks, unit
from ssokse.native.search import best_products
from ssokse.native.sparse import (
    divide_rows,
    largest_per_row,
    narrowed,
    present,
    row_sums,
    unit_rows,
    with_values,
)
from ssokse.settings import Addition, Settings
from ssokse.text.analyser import Analyser, fold
from ssokse.text.counter import TermCounter
from ssokse.text.terms import Kind, subwords
from ssokse.training.space import rare_weight

# Chosen on held-out training documents. Longer lists cost time and gained little.
LIMITS = Limits(terms=40, documents=20_000, labels=5000, neighbours=30, places=64)
DOCUMENTS_A_TERM = 4000  # Those in which it weighs most.
LABELS_A_TERM = 400
CENTROID_TERMS = 100
LOOKALIKES = 30  # Names that one word leads to.
LEAST_LIKENESS = 0.3  # The share of a name's sub-words that such a word has.
IMAGINED_DOCUMENTS = 2  # Without the label, so that a term's one document is no certainty.
WHOLE = 0.99  # Of a name. Its shares sum to one only up to rounding.
_BLOCK = 32_768  # Documents whose semantic vectors are held at once.


def index_names(
    labels: LabelSet,
    axes: Array,
    analyser: Analyser | None,
    vocabulary: Sequence[str],
    words: Sequence[str],
    space: Space,
    settings: Settings,
) -> NameIndex:
    """`axes` has each name in the semantic space, and `words` a word for each term."""
    if analyser and settings.uses(Addition.NAME_PRIOR):
        names = [labels.name_of(label) for label in labels]
        terms = _term_shares(names, TermCounter(replace(analyser, html=False), vocabulary), space)
    else:
        names, terms = [""] * len(labels), csr_array((len(labels), len(words)), dtype=np.float32)
    stems = [
        word if kind == Kind.STEM else "" for word, kind in zip(words, space.kinds, strict=True)
    ]
    in_names, spellings = _subword_shares(names, stems)
    likeness = best_products(spellings, _postings(in_names, LABELS_A_TERM), LOOKALIKES)
    # Cubed, so that one whole name outweighs several words that each share a little with one.
    likeness.data = np.where(likeness.data >= LEAST_LIKENESS, likeness.data**3, 0)
    likeness.eliminate_zeros()
    return NameIndex(
        terms=terms,
        by_term=_postings(terms, LABELS_A_TERM),
        subwords=in_names,
        spellings=spellings,
        lookalikes=narrowed(likeness.sorted_indices()),
        axes=_in_8_bits(axes),
    )


def index_examples(
    rows: csr_array, positive: csr_array, names: NameIndex, embed: Encode
) -> ExampleIndex:
    """`rows` are the weighted documents, and `positive` has their labels."""
    by_label = csr_array(positive.T)
    centroids = largest_per_row(unit_rows(by_label @ rows), CENTROID_TERMS)
    centroids = _postings(centroids, LABELS_A_TERM)
    together = (by_label @ present(rows)).T.tocsr() * present(centroids)
    holders = np.bincount(rows.indices, minlength=rows.shape[1]).astype(np.float32)

    # A name counts as one more example, which places a label that has none.
    sums = names.axes.astype(np.float32) / AXIS_SCALE
    mentions, right_mentions = np.zeros((2, positive.shape[1]), np.float32)
    for part in blocks(rows.shape[0], _BLOCK):
        sums += positive[part].T @ unit(embed(rows[part]))
        mentioned = best_products(present(rows[part]), names.by_term, LIMITS.places)
        mentioned = with_values(mentioned, (mentioned.data >= WHOLE).astype(np.float32))
        mentions += mentioned.sum(0)
        right_mentions += (mentioned * positive[part]).sum(0)
    return ExampleIndex(
        by_term=_postings(largest_per_row(rows, LIMITS.terms), DOCUMENTS_A_TERM),
        labels=narrowed(positive),
        centroids=centroids,
        rates=narrowed(divide_rows(together, holders + IMAGINED_DOCUMENTS)),
        axes=_in_8_bits(unit(sums)),
        counts=positive.sum(0),
        mentions=mentions,
        right_mentions=right_mentions,
    )


def _postings(rows: csr_array, longest: int) -> csr_array:
    """For each column, the rows in which it is largest."""
    return narrowed(largest_per_row(csr_array(rows.T), longest))


def _term_shares(names: Sequence[str], counter: TermCounter, space: Space) -> csr_array:
    """Each term's share of a name's squared length, in which unknown words count as rare ones."""
    counts, unknown = count_all(counter, pa.array(names, pa.string()))
    weights = np.where(space.kinds == Kind.STEM, space.term_weights, 0)
    squares = weights[counts.indices] ** 2
    lengths = row_sums(counts, squares) + unknown * rare_weight(space) ** 2
    shares = divide_rows(with_values(counts, squares), np.where(lengths > 0, lengths, 1))
    shares.eliminate_zeros()
    return narrowed(shares.sorted_indices())


def _subword_shares(names: Sequence[str], words: Sequence[str]) -> tuple[csr_array, csr_array]:
    """Each sub-word's share of a name, the rare ones' larger; and the sub-words of each word.

    They find a name inside a compound, or in a related language.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # Slow, and rarely needed.

    if not any(map(_subwords_of, names)):
        none = csr_array((len(names) + len(words), 0), dtype=np.float32)
        return none[: len(names)], none[len(names) :]
    vectoriser = TfidfVectorizer(analyzer=_subwords_of, binary=True, dtype=np.float32)
    shares = csr_array(vectoriser.fit_transform(names)).power(2)
    return narrowed(shares), narrowed(present(csr_array(vectoriser.transform(words))))


def _subwords_of(text: str) -> list[str]:
    return [part for word in re.findall(r"[^\W_]+", fold(text)) for part in subwords(word)]


def _in_8_bits(unit_vectors: Array) -> Array:
    return np.asarray(np.rint(unit_vectors * AXIS_SCALE), np.int8)
