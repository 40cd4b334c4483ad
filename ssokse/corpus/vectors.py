"""Bag-of-words vectors as Arrow tables, in an order that depends on their content alone."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ssokse.native.arrays import Array

LABEL_LIST = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "key": pa.uint64(),
        "terms": pa.large_list(pa.int32()),
        "counts": pa.large_list(pa.float32()),
        "unknown": pa.int32(),
        "labels": LABEL_LIST,  # Null: unlabelled.
        "not_labels": LABEL_LIST,  # Not null: labels in neither list were not checked.
    }
)
BUCKET_SIZE = 16_384
SAMPLE_SIZE = 20_000  # The budget is the head of this sample and is refined on all of it.


def vectors(
    counts: csr_array, unknown: Array, labels: pa.Array, not_labels: pa.Array, seed: int
) -> pa.Table:
    counts = counts.astype(np.float32).sorted_indices()
    terms, values = (
        pa.LargeListArray.from_arrays(counts.indptr, part) for part in (counts.indices, counts.data)
    )
    columns = [keys(counts, seed), terms, values, unknown, labels, not_labels]
    return pa.table(columns, names=SCHEMA.names).cast(SCHEMA)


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
    order = pa.table({"key": table["key"], "said": label_text(table), "rest": table["unknown"]})
    return table.take(pc.sort_indices(order, [(name, "ascending") for name in order.schema.names]))


def sample(tables: Iterable[pa.Table], size: int = SAMPLE_SIZE) -> pa.Table:
    """The `size` distinct, non-empty vectors with the smallest keys."""
    table = with_terms(pa.concat_tables([SCHEMA.empty_table(), *tables]))
    _, first = np.unique(table["key"].to_numpy(), return_index=True)
    return table.take(first[:size])


def bucket_count(unlabelled: int) -> int:
    return 1 + -(-unlabelled // BUCKET_SIZE)


def buckets(table: pa.Table, count: int) -> list[pa.Table]:
    """Bucket 0 takes the labelled vectors; the others share out the rest by key."""
    by_key = 1 + table["key"].to_numpy() % np.uint64(max(count - 1, 1))
    bucket = np.where(pc.is_valid(table["labels"]).to_numpy(), 0, by_key)
    order = np.argsort(bucket, kind="stable")
    bounds = np.searchsorted(bucket[order], np.arange(count + 1))
    table = table.take(order)
    return [table[bounds[n] : bounds[n + 1]] for n in range(count)]
