"""Add an update's labelled documents to a model's, so that a text labelled again is corrected."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.corpus import vectors
from ssokse.corpus.vectors import Source
from ssokse.model.labels import LabelSet
from ssokse.native.arrow import with_columns
from ssokse.training.same_texts import made_whole, stored_copies


class Corrected(NamedTuple):
    labelled: pa.Table  # All of them, old and new.
    added: pa.Table  # Those whose text the model did not have.
    corrections: int  # How many old ones now say something else.


class _Claim(NamedTuple):
    """What a row says about its labels, as in `vectors.SCHEMA`."""

    labels: tuple[str, ...]
    not_labels: tuple[str, ...] | None
    checked_columns: int | None

    @property
    def partial(self) -> bool:
        return self.not_labels is not None and self.checked_columns is None

    def amended(self, later: "_Claim", exclusive: bool) -> "_Claim":
        """With a later, partial claim. If labels are `exclusive`, a given one ousts the others."""
        denied = set(later.not_labels or ())
        kept = set() if exclusive and later.labels else set(self.labels) - denied
        labels = tuple(sorted(kept.union(later.labels)))
        if self.not_labels is None and self.checked_columns is None:
            return _Claim(labels, None, None)
        not_labels = denied.union(self.not_labels or ()).difference(labels)
        return _Claim(labels, tuple(sorted(not_labels)), self.checked_columns)


def correct(
    old: pa.Table, new: pa.Table, labels: LabelSet, first_terms: int, exclusive: bool
) -> Corrected:
    """A full claim replaces what was said about a text, and a partial one amends it.

    Args:
        old: The model's labelled rows.
        new: The update's.
        labels: Those of both.
        first_terms: How many terms the model has had from its start, at least.
        exclusive: Whether the user has said that a document has one label at most.
    """
    new = made_whole(new, old, first_terms)
    copies = stored_copies(new, old, first_terms)
    stays = np.ones(len(old), bool)
    stays[[row for rows in copies.values() for row in rows]] = False
    # A stand-in for a negative example said nothing, so its text starts afresh.
    spoke = vectors.sources(old) != Source.BACKGROUND
    old_claims, new_claims = _claims(old), _claims(new)
    before = {text: [old_claims[r] for r in rows if spoke[r]] for text, rows in copies.items()}
    again, added = defaultdict[int, list[int]](list), list[int]()
    for row, text in enumerate(new["identity"].to_pylist()):
        (again[text] if before.get(text) else added).append(row)

    said = {text: [new_claims[row] for row in rows] for text, rows in again.items()}
    rechecked = any(_gains_late_label(before[text], said[text], labels) for text in said)
    carriers, claims, corrections = [], [], 0
    for text, rows in again.items():
        after = _resolved(before[text], said[text], exclusive, rechecked)
        corrections += (Counter(after) - Counter(before[text])).total()
        carriers += [rows[0]] * len(after)
        claims += after
    columns = {name: [getattr(claim, name) for claim in claims] for name in _Claim._fields}
    amended = with_columns(new.take(np.array(carriers, np.int64)), columns)
    fresh = new.take(np.array(added, np.int64))
    return Corrected(vectors.in_order([old.filter(stays), amended, fresh]), fresh, corrections)


def _resolved(
    before: list[_Claim], said: list[_Claim], exclusive: bool, rechecked: bool
) -> list[_Claim]:
    """A claim for each copy of one text."""
    if Counter(before) == Counter(said):
        return before
    after = before
    if full := [claim for claim in said if not claim.partial]:
        if not rechecked:  # Sending an old export again checks it for no label that came later.
            repeated = {claim.labels: claim for claim in before if not claim.partial}
            full = [repeated.get(claim.labels, claim) for claim in full]
        after = [full[n % len(full)] for n in range(max(len(full), len(before)))]
    for later in said:
        if later.partial:
            after = [claim.amended(later, exclusive) for claim in after]
    return after


def _gains_late_label(before: list[_Claim], said: list[_Claim], labels: LabelSet) -> bool:
    """Whether a text is given, in full, a label that was added after it was checked."""
    had = {label for claim in before for label in claim.labels}
    gained = {label for claim in said if not claim.partial for label in claim.labels} - had
    ends = [claim.checked_columns for claim in before if claim.checked_columns is not None]
    return any(labels.columns[label] >= end for label in gained for end in ends)


def _claims(table: pa.Table) -> list[_Claim]:
    rows = zip(*(table[name].to_pylist() for name in _Claim._fields), strict=True)
    return [
        _Claim(tuple(labels), None if denied is None else tuple(denied), ends)
        for labels, denied, ends in rows
    ]
