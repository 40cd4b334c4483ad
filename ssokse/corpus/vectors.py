"""Bag-of-words vectors as Arrow tables, in an order that depends on their content alone."""

import hashlib
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.native.arrays import Array
from ssokse.text.analyser import Analyser, fold

LABEL_LIST = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "key": pa.uint64(),
        "terms": pa.large_list(pa.int32()),
        "counts": pa.large_list(pa.float32()),
        "unknown": pa.int32(),
        "labels": LABEL_LIST,  # Null: unlabelled.
        "not_labels": LABEL_LIST,  # Not null: labels in neither list were not checked.
        "identity": pa.uint64(),  # Of a labelled text: see `identities`. Null in format 1.
        # A labelled text, or the start of a sampled one, for word pairs and the teacher. No model
        # stores it.
        "text": pa.large_string(),
        # Not null: it was checked for the model's first so many labels, and others came later.
        "checked_columns": pa.int32(),
        "source": pa.int8(),  # A `Source`. Null stands for the corpus.
        "title": pa.large_list(pa.int32()),  # Its terms. Only a model that ranks stores them.
    }
)
EXCERPT = 1000  # Characters of an unlabelled text. They hold more tokens than a teacher reads.
BUCKET_SIZE = 16_384
SAMPLE_SIZE = 20_000  # The budget is the head of this sample and is refined on all of it.


class Source(IntEnum):
    """How a document came to have labels. Models store these numbers."""

    CORPUS = 0
    PICKED = 1  # For a review sheet, because the model had most to learn from it.
    RANDOM = 2  # For a review sheet, by lot.
    BACKGROUND = 3  # It has none, and stands in for a negative example.


def sources(table: pa.Table) -> Array:
    return np.asarray(table["source"].fill_null(int(Source.CORPUS)))


def vectors(
    counts: csr_array,
    unknown: Array,
    labels: pa.Array,
    not_labels: pa.Array,
    texts: pa.Array | None,
    seed: int,
    analyser: Analyser | None,
    source: pa.Array | None = None,
) -> pa.Table:
    """`texts` is None for ready-made count vectors, which are their own identity."""
    counts = counts.astype(np.float32).sorted_indices()
    labelled = pc.is_valid(labels).to_numpy(zero_copy_only=False)
    identity = np.zeros(len(labels), np.uint64)
    if texts is None or analyser is None:
        identity[labelled], texts = identities(counts[labelled]), pa.nulls(len(labels))
    else:
        identity[labelled] = identities(texts.filter(labelled))
        texts = analyser.visible(texts)
        texts = pc.if_else(labelled, texts, pc.utf8_slice_codeunits(texts, 0, EXCERPT))
    columns = [keys(counts, seed), *_as_lists(counts), unknown, labels, not_labels]
    columns += [pa.array(identity, mask=~labelled), texts, pa.nulls(len(labels))]
    columns.append(pa.nulls(len(labels)) if source is None else source)
    columns.append(pa.nulls(len(labels)))
    return pa.table(columns, names=SCHEMA.names).cast(SCHEMA)


def identities(documents: pa.Array | csr_array) -> Array:
    """A hash of each document that depends on no vocabulary or seed, nor on case or spacing.

    Models store these, so the definition must never change.
    """
    if isinstance(documents, csr_array):
        return keys(documents, seed=0)
    plain = (" ".join(fold(text).split()).encode() for text in documents.to_pylist())
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in plain)
    return np.frombuffer(digests, "<u8")


def with_all_columns(table: pa.Table) -> pa.Table:
    """Stored vectors, with nulls in the columns that were not stored."""
    return pa.concat_tables([SCHEMA.empty_table(), table], promote_options="default")


def without_texts(table: pa.Table) -> pa.Table:
    return with_all_columns(table.drop_columns("text"))


def with_counts(table: pa.Table, counts: csr_array) -> pa.Table:
    """The same documents over a longer vocabulary."""
    for name, column in zip(("terms", "counts"), _as_lists(counts.sorted_indices()), strict=True):
        table = table.set_column(SCHEMA.get_field_index(name), name, column)
    return table.cast(SCHEMA)


def with_titles(table: pa.Table, titles: csr_array) -> pa.Table:
    terms, _ = _as_lists(titles.sorted_indices())
    return table.set_column(SCHEMA.get_field_index("title"), "title", terms).cast(SCHEMA)


def titles_in(table: pa.Table, width: int) -> csr_array:
    """Documents x terms, one where the term is in the title."""
    titles = table["title"].combine_chunks()
    cells = pc.list_parent_indices(titles).to_numpy(), titles.flatten().to_numpy()
    return csr_array((np.ones(len(cells[0]), np.float32), cells), shape=(len(table), width))


def _as_lists(counts: csr_array) -> list[pa.Array]:
    return [pa.LargeListArray.from_arrays(counts.indptr, x) for x in (counts.indices, counts.data)]


def keys(counts: csr_array, seed: int) -> Array:
    """A seeded hash of each row. Texts that differ only in spelling or spacing share one."""
    values = counts.data.astype(np.float32).view(np.uint32)
    cells = _mix((counts.indices.astype(np.uint64) << np.uint64(32)) | values)
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
    return _mix(np.diff(totals[counts.indptr]) ^ _mix(np.array([seed + 1], np.uint64)))


def _mix(values: Array) -> Array:
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # SplitMix64's multipliers.
        values = (values ^ (values >> np.uint64(30))) * np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def counts_of(table: pa.Table, width: int) -> csr_array:
    terms, counts = (table[name].combine_chunks() for name in ("terms", "counts"))
    starts = terms.offsets.to_numpy()
    flat = (part.flatten().to_numpy() for part in (counts, terms))
    return csr_array((*flat, (starts - starts[0]).astype(np.int32)), shape=(len(table), width))


def label_matrix(lists: pa.Array | pa.ChunkedArray, labels: Sequence[str]) -> csr_array:
    """Documents x labels, one where a document's list holds the label."""
    columns = pc.index_in(pc.list_flatten(lists), pa.array(labels, pa.string()))
    cells = pc.list_parent_indices(lists).to_numpy(), columns.to_numpy(zero_copy_only=False)
    return csr_array((np.ones(len(columns), np.float32), cells), shape=(len(lists), len(labels)))


def labels_in(table: pa.Table) -> set[str]:
    columns = (pc.unique(pc.list_flatten(table[name])) for name in ("labels", "not_labels"))
    return {label for column in columns for label in column.to_pylist()}


def label_text(table: pa.Table | pa.RecordBatch) -> pa.Array:
    """One string a row, equal where two rows say the same about their labels."""
    joined = (pc.binary_join(table[name], "\x1f") for name in ("labels", "not_labels"))
    return pc.binary_join_element_wise(
        *joined, "\x1e", null_handling="replace", null_replacement="\x1d"
    )


def with_terms(table: pa.Table) -> pa.Table:
    return table.filter(pc.greater(pc.list_value_length(table["terms"]), 0))


def in_order(tables: Iterable[pa.Table]) -> pa.Table:
    table = pa.concat_tables([SCHEMA.empty_table(), *tables])
    order = pa.table(
        {
            "key": table["key"],
            "said": label_text(table),
            "rest": table["unknown"],
            "identity": table["identity"],
        }
    )
    return table.take(pc.sort_indices(order, [(name, "ascending") for name in order.schema.names]))


def sample(tables: Iterable[pa.Table], size: int = SAMPLE_SIZE) -> pa.Table:
    """The `size` distinct, non-empty vectors with the smallest keys."""
    table = with_terms(pa.concat_tables([SCHEMA.empty_table(), *tables]))
    # Different texts may share a key. Which of them stays must not depend on which came first.
    order = pc.sort_indices(table, [("key", "ascending"), ("text", "ascending")]).to_numpy()
    _, first = np.unique(table["key"].to_numpy()[order], return_index=True)
    return table.take(order[first[:size]])


def bucket_count(unlabelled: int) -> int:
    return 1 + -(-unlabelled // BUCKET_SIZE)


def buckets(table: pa.Table, count: int, firsts: Sequence[int]) -> list[pa.Table]:
    """The vectors of each range of buckets that starts at one of `firsts`.

    Bucket 0 takes the labelled vectors. The others share out the rest by key, without texts.
    """
    by_key = 1 + table["key"].to_numpy() % np.uint64(max(count - 1, 1))
    bucket = np.where(pc.is_valid(table["labels"]).to_numpy(), 0, by_key)
    order = np.argsort(bucket, kind="stable")
    bounds = np.searchsorted(bucket[order], [*firsts, count])
    texts = pc.if_else(pc.is_valid(table["labels"]), table["text"], None)
    table = table.set_column(SCHEMA.get_field_index("text"), "text", texts).take(order)
    return [table[start:end] for start, end in pairwise(bounds)]
