"""Settle what a document's labels are, when several records claim to say."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.vectors import label_text, labels_in
from ssokse.layout import Conflicts
from ssokse.native.arrays import Array
from ssokse.progress import counted
from transforms.io.claims import (
    CLAIMS,
    LEAST_LIKENESS,
    NO_TEXT,
    answers_in,
    joined,
    keys,
    likeness,
    locations,
    place_of,
)
from transforms.io.records import Origin, is_answer

# The share of texts that stand under several labels, one a row, from which that is the layout.
# Public corpora with one label a document have under 1%, from copies that were judged differently.
LONG_LAYOUT_SHARE = 0.05
# Fewer show it too if each one's rows stand together, as chance copies seldom do.
LONG_LAYOUT_RUNS = 2
_LONG_LAYOUT = "if there is one row for each document and label, pass --conflicts merge"
Claim = dict[str, Any]


class Settled(NamedTuple):
    claims: pa.Table  # One for each record that is to be learned from.
    conflict: str | None  # What stands in the way, if anything.


def settle(
    claims: pa.Table,
    asked: pa.Table,
    conflicts: str | None,
    order: Mapping[str, int],
    expected: Collection[str],
) -> Settled:
    """Apply review sheets, and then the user's rule for copies that disagree.

    Args:
        claims: Those of every labelled record.
        asked: Those of the corpus's records that share an id with a sheet's answer.
        conflicts: The rule, if the user gave one.
        order: Each file's place among the inputs.
        expected: Labels that exist, whether or not a claim mentions them.
    """
    claims = claims.sort_by([("file", "ascending"), ("position", "ascending")])
    if conflicts == Conflicts.LAST:
        ranks = [order.get(file, 0) for file in claims["file"].to_pylist()]
        claims = claims.take(np.argsort(ranks, kind="stable"))
    claims = _with_answers(_with_whole_ticks(claims, expected), asked).combine_chunks()
    if conflicts == Conflicts.KEEP or not len(claims):
        return Settled(claims, None)
    documents = _document_keys(claims, conflicts)
    if not conflicts:
        return Settled(claims, _same_id(claims, documents) or _long_layout(claims))

    repeated = np.bincount(documents)[documents] > 1
    groups = defaultdict(list)
    for document, claim in zip(
        documents[repeated].tolist(), claims.filter(repeated).to_pylist(), strict=True
    ):
        groups[document].append(claim)
    resolve = _merged if conflicts == Conflicts.MERGE else _latest
    resolved = pa.Table.from_pylist(list(map(resolve, groups.values())), CLAIMS)
    return Settled(joined([claims.filter(~repeated), resolved]), None)


def _with_whole_ticks(claims: pa.Table, expected: Collection[str]) -> pa.Table:
    """Ticks leave no label unchecked if they cover all, or if blanks are how the corpus says no."""
    is_ticks = pc.equal(claims["origin"], int(Origin.TICKS))
    if not pc.any(is_ticks).as_py():
        return claims
    given, denied = (pc.list_value_length(claims[name]) for name in ("labels", "not_labels"))
    whole = is_ticks
    if pc.sum(denied.filter(is_ticks)).as_py():
        every_label = len(labels_in(claims).union(expected))
        whole = pc.and_kleene(is_ticks, pc.equal(pc.add(given, denied), every_label))
    not_labels = pc.if_else(whole, None, claims["not_labels"])
    return claims.set_column(CLAIMS.get_field_index("not_labels"), "not_labels", not_labels)


def _with_answers(claims: pa.Table, asked: pa.Table) -> pa.Table:
    """Each answer labels the corpus's own record, whose text is whole, in place of its labels.

    Two exports may use one id for different documents, so the texts must be alike too.
    """
    answers = answers_in(claims)
    if not len(answers):
        return claims
    candidates = defaultdict(list)
    for record in asked.sort_by([("file", "ascending"), ("position", "ascending")]).to_pylist():
        candidates[record["id"]].append(record)
    moved = answers.to_pylist()
    for row, answer in enumerate(moved):
        scored = [
            (likeness(answer["head"], record["head"]), record["digest"] == answer["digest"], record)
            for record in candidates[answer["id"]]
        ]
        if not scored:
            continue
        alike, _, record = max(scored, key=lambda each: each[:2])
        if alike >= LEAST_LIKENESS:
            answer["answered_at"] = place_of(answers, row)
            answer |= {name: record[name] for name in ("digest", "file", "unit", "position")}
    answers = pa.Table.from_pylist(moved, CLAIMS)
    answered = pc.is_in(
        keys(claims["id"], claims["digest"]), keys(answers["id"], answers["digest"])
    )
    from_sheet = is_answer(claims["origin"])
    return joined([claims.filter(pc.invert(pc.or_(answered, from_sheet))), answers])


def _document_keys(claims: pa.Table, conflicts: str | None) -> Array:
    """A number for each claim, which those about one document share."""
    ids, digests = claims["id"], claims["digest"]
    by_text = pc.cast(digests, pa.string())
    by_id = pc.binary_join_element_wise("id", ids, ":")
    if conflicts == Conflicts.MERGE:
        # Rows may have ids of their own, or leave the text to the first row of their id.
        with_text = claims.filter(pc.not_equal(digests, NO_TEXT))
        first_text = with_text["digest"].take(pc.index_in(ids, with_text["id"])).cast(pa.string())
        chosen = pc.if_else(pc.equal(digests, NO_TEXT), pc.coalesce(first_text, by_id), by_text)
    elif conflicts == Conflicts.LAST:
        chosen = pc.if_else(pc.equal(ids, locations(claims)), by_text, by_id)
    else:
        chosen = by_id
    from_sheet = is_answer(claims["origin"])
    return _numbered(pc.if_else(from_sheet, keys(ids, digests), chosen))


def _same_id(claims: pa.Table, documents: Array) -> str | None:
    if not len(rows := _disputed(claims, documents)):
        return None
    first = rows[documents[rows] == documents[rows[0]]]
    return (
        f"the id {claims['id'][rows[0]].as_py()!r} is labelled more than once, with conflicting "
        f"labels ({_places(claims, first)}; {counted(len(set(documents[rows])), 'id')} in all); "
        f"{_LONG_LAYOUT}; --conflicts last lets the later input win, and --conflicts keep learns "
        "from each copy"
    )


def _long_layout(claims: pa.Table) -> str | None:
    """Without ids only the texts show it, and a few that disagree are ordinary noise."""
    in_corpus = pc.invert(is_answer(claims["origin"]))
    claims = claims.filter(pc.and_(in_corpus, pc.not_equal(claims["digest"], NO_TEXT)))
    if pc.max(pc.list_value_length(claims["labels"])).as_py() != 1:
        return None
    texts = _numbered(claims["digest"])
    rows = _disputed(claims, texts)
    disputed = len(set(texts[rows]))
    runs = np.count_nonzero(np.diff(rows - np.arange(len(rows))) | np.diff(texts[rows])) + 1
    together = disputed >= LONG_LAYOUT_RUNS and runs == disputed
    if disputed < LONG_LAYOUT_SHARE * (texts.max() + 1) and not together:
        return None
    return (
        f"{disputed:,} of {counted(texts.max() + 1, 'labelled text')} stand in several rows with "
        f"conflicting labels ({_places(claims, rows[texts[rows] == texts[rows[0]]])}); "
        f"{_LONG_LAYOUT}; --conflicts keep learns from each row as it is"
    )


def _disputed(claims: pa.Table, documents: Array) -> Array:
    """The rows of the documents whose claims are not all the same."""
    said = _numbered(label_text(claims))
    one_claim = np.empty(documents.max() + 1, said.dtype)
    one_claim[documents] = said
    return np.flatnonzero(np.isin(documents, documents[said != one_claim[documents]]))


def _merged(group: list[Claim]) -> Claim:
    labels = {label for claim in group for label in claim["labels"]}
    not_labels = None
    if all(claim["not_labels"] is not None for claim in group):
        not_labels = sorted({label for claim in group for label in claim["not_labels"]} - labels)
    carrier = next((claim for claim in group if claim["digest"] != NO_TEXT), group[0])
    return carrier | {"labels": sorted(labels), "not_labels": not_labels}


def _latest(group: list[Claim]) -> Claim:
    """A later claim about only some labels amends the earlier one."""
    result = group[0]
    for claim in group[1:]:
        if claim["not_labels"] is not None:
            earlier = [label for label in result["labels"] if label not in claim["not_labels"]]
            claim = _merged([claim, result | {"labels": earlier}])
        result = claim
    return result


def _numbered(values: pa.Array | pa.ChunkedArray) -> Array:
    return np.asarray(pc.index_in(values, pc.unique(values)))


def _places(claims: pa.Table, rows: Array) -> str:
    return " and ".join(
        f"{claims['labels'][row].as_py()} at {place_of(claims, row)}" for row in rows[:3].tolist()
    )
