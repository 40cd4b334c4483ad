"""What each labelled record claims, without its text; and how settled claims reach documents."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.io.records import LABEL_COLUMNS, is_answer

CLAIMS = pa.schema(
    {
        "id": pa.string(),
        "digest": pa.int64(),  # Of the text.
        **LABEL_COLUMNS,
        "head": pa.string(),  # The start of the text, where a sheet must be matched with a corpus.
        "answered_at": pa.string(),  # The row of the sheet that the labels came from, if any.
    }
)
NO_TEXT = 0  # The digest of an empty text.
HEAD_LENGTH = 300
# The share of a sheet's character trigrams that its document has too. A text that was retyped in
# places keeps most of them, and two unrelated ones in one language share about a third.
LEAST_LIKENESS = 0.6
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[?!]?").fullmatch  # Such as #NAME?


def claims_of(documents: pa.RecordBatch, with_heads: bool = False) -> pa.Table:
    """A row for each document. Only a sheet's answers have a head, unless `with_heads`."""
    heads = pa.nulls(len(documents), pa.string())
    from_sheet = is_answer(documents["origin"])
    if with_heads or from_sheet.true_count:
        heads = pc.utf8_slice_codeunits(documents["text"], 0, HEAD_LENGTH).cast(pa.string())
    columns = {"id": documents["id"], "digest": _digests(documents["text"])}
    columns |= {name: documents[name] for name in LABEL_COLUMNS}
    return pa.table(columns | {"head": heads, "answered_at": pa.nulls(len(heads))}).cast(CLAIMS)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([CLAIMS.empty_table(), *tables]).combine_chunks()


def answers_in(claims: pa.Table) -> pa.Table:
    return claims.filter(is_answer(claims["origin"]))


def asked_about(documents: pa.RecordBatch, answered_ids: pa.Array) -> pa.Table:
    """The corpus's records, labelled or not, that have the id of a sheet's answer."""
    in_corpus = pc.invert(is_answer(documents["origin"]))
    asked = pc.and_(in_corpus, pc.is_in(documents["id"], answered_ids))
    return claims_of(documents.filter(asked), with_heads=True)


def likeness(sheet: str, corpus: str) -> float:
    """From 0 to 1. What a spreadsheet has cut off or turned into ? is no difference."""
    if _SPREADSHEET_ERROR(sheet):
        return 1.0
    sheet, corpus = (" ".join(text.casefold().split()) for text in (sheet, corpus))
    trigrams = {sheet[n : n + 3] for n in range(len(sheet) - 2)} or {sheet}
    legible = [each for each in trigrams if "?" not in each and "\ufffd" not in each]
    start = corpus[: 2 * len(sheet)]  # A long text holds most trigrams somewhere.
    return sum(each in start for each in legible) / len(legible) if legible else 1.0


def place_of(claims: pa.Table, row: int) -> str:
    """Where a claim's labels were read, for a message."""
    claim = claims.slice(row, 1).to_pylist()[0]
    if claim["answered_at"]:
        return str(claim["answered_at"])
    place = f"{claim['file']}, {claim['unit']} {claim['position']}"
    if claim["id"] == f"{claim['file']}:{claim['position']}":
        return place
    return f"{place}, id {claim['id']!r}"


def with_settled_labels(documents: pa.RecordBatch, settled: pa.Table) -> pa.RecordBatch:
    """Each labelled document once, with its final labels; and the documents that have none.

    An unlabelled record is a copy of a labelled one only if its id and its text are both the same.
    """
    if len(settled):
        settled = settled.filter(pc.is_in(settled["id"], documents["id"]))
    unlabelled = documents["labels"].is_null()
    if not len(settled):
        return documents.filter(unlabelled) if unlabelled.false_count else documents

    rows = pc.index_in(locations(documents), locations(settled))
    for name in "labels", "not_labels", "origin":
        final = settled[name].combine_chunks().take(rows)
        if name == "origin":
            final = pc.coalesce(final, documents[name])
        documents = documents.set_column(documents.schema.get_field_index(name), name, final)
    keep = pc.or_(rows.is_valid(), unlabelled).to_numpy(zero_copy_only=False, writable=True)
    shares_id = pc.and_(rows.is_null(), pc.is_in(documents["id"], settled["id"]))
    if len(suspects := pc.indices_nonzero(pc.and_(unlabelled, shares_id))):
        copies = documents.take(suspects)
        identities = keys(copies["id"], _digests(copies["text"]))
        is_copy = pc.is_in(identities, keys(settled["id"], settled["digest"]))
        keep[suspects.filter(is_copy).to_numpy()] = False
    return documents.filter(keep)


def locations(table: pa.Table | pa.RecordBatch) -> pa.Array:
    """FILE:POSITION, which is also the id of a record that has none."""
    return keys(table["file"], table["position"])


def keys(names: pa.Array, numbers: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(names, numbers.cast(pa.string()), ":")


def _digests(texts: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts).cast(pa.large_binary()).to_pylist()
    digests = (hashlib.sha256(text).digest()[:8] if text else bytes(8) for text in trimmed)
    return pa.array(np.frombuffer(b"".join(digests), np.int64))
