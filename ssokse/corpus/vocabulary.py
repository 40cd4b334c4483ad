"""Vocabularies as tables of term, how many documents hold it, and a word that stems to it."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ssokse.native.arrays import Array
from ssokse.text.counter import TermCollector
from ssokse.text.terms import Kind, kinds_of

TOTALS = pa.schema({"term": pa.string(), "documents": pa.int64(), "word": pa.string()})


def totals_of(counter: TermCollector, documents: Array) -> pa.Table:
    return pa.table([list(counter.columns), documents, counter.words], schema=TOTALS)


def add_totals(tables: Iterable[pa.Table]) -> pa.Table:
    rows = pa.concat_tables([TOTALS.empty_table(), *tables]).group_by("term", use_threads=False)
    return rows.aggregate([("documents", "sum"), ("word", "min")]).rename_columns(TOTALS.names)


def cut_vocabulary(totals: pa.Table, least: int, most: int) -> pa.Table:
    """The `most` commonest terms. Ties fall as in tf.Transform."""
    common = totals.filter(totals["documents"].to_numpy() >= least)
    return common.sort_by([("documents", "descending"), ("term", "descending")])[:most]


def extend_vocabulary(known: Sequence[str], cut: pa.Table, most: int) -> pa.Table:
    """The known terms in their places, then new ones up to `most` stems."""
    most += int((kinds_of(known) != Kind.STEM).sum())
    earlier = pa.table([known, [0] * len(known), [None] * len(known)], schema=TOTALS)
    terms = list(dict.fromkeys([*known, *cut["term"].to_pylist()]))[: max(most, len(known))]
    merged = add_totals([earlier, cut])
    return merged.take(pc.index_in(pa.array(terms, pa.string()), merged["term"]))
