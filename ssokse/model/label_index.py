"""What is known of each of very many labels, in lists that a document's terms lead to.

Every list is cut to a fixed length, and a document reads only so much of them. So its work is
bounded however many labels there are.
"""

from dataclasses import dataclass
from typing import NamedTuple

from scipy.sparse import csr_array

from ssokse.native.arrays import Array

AXIS_SCALE = 127  # Unit vectors are held as whole numbers of 8 bits.


class Limits(NamedTuple):
    """Of the search. A ranker is fitted to them, so a model stores its own."""

    terms: int  # A document's heaviest, which are looked up.
    documents: int  # That those terms may lead to in all, the heaviest first.
    labels: int  # The same, of centroids.
    neighbours: int
    places: int  # Of the shortlist.


@dataclass(frozen=True)
class NameIndex:
    """The labels' names. A name's terms, or its sub-words, have shares that sum to one at most."""

    terms: csr_array  # (labels, terms)
    by_term: csr_array  # (terms, labels): the same shares.
    subwords: csr_array  # (labels, sub-words)
    spellings: csr_array  # (terms, sub-words): those of each term's word.
    lookalikes: csr_array  # (terms, labels): the share of a name's sub-words that the word has.
    axes: Array  # (labels, r): each name in the semantic space.


@dataclass(frozen=True)
class ExampleIndex:
    """The labelled documents."""

    by_term: csr_array  # (terms, documents): the term's weight there.
    labels: csr_array  # (documents, labels)
    centroids: csr_array  # (terms, labels): the term's weight in the label's unit centroid.
    rates: csr_array  # (terms, labels): the share of the term's documents that have the label.
    axes: Array  # (labels, r): each label's centroid in the semantic space.
    counts: Array  # (labels,): how many documents have the label,
    mentions: Array  # how many hold its whole name,
    right_mentions: Array  # and how many do both.
