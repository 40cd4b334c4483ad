"""Renamed, merged and retired labels, and how documents that still use them are read."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar, cast

import pyarrow as pa

from ssokse.corpus.vectors import labels_in
from ssokse.native.arrow import with_columns

# What became of some labels at one time; None means retired. A label that took in others maps to
# itself, so every part of a merged label is a key.
Change = Mapping[str, str | None]
_Rows = TypeVar("_Rows", bound=pa.Table | pa.RecordBatch)


@dataclass(frozen=True)
class LabelChanges:
    steps: tuple[Change, ...] = ()  # Oldest first.

    def current(self, label: str) -> str | None:
        """What a label is called today, or None if it was retired."""
        for step in self.steps:
            if (successor := step.get(label, label)) is None:
                return None
            label = successor
        return label

    def former(self) -> dict[str, str | None]:
        """Each label that is no longer in use, with what became of it."""
        changed = {label: self.current(label) for step in self.steps for label in step}
        return {label: now for label, now in changed.items() if now != label}

    def then(self, change: Change) -> "LabelChanges":
        return LabelChanges((*self.steps, change)) if change else self

    def without(self, labels: Collection[str]) -> "LabelChanges":
        """Forget what became of these labels, so that they can be used again."""
        # What became one of them still leads to where that one led.
        onward: dict[str | None, str | None] = {label: self.current(label) for label in labels}
        steps = (
            {old: onward.get(new, new) for old, new in step.items() if old not in labels}
            for step in self.steps
        )
        return LabelChanges(tuple(filter(None, steps)))

    def read_names(self, names: Mapping[str, str]) -> dict[str, str]:
        """A names file in today's labels. A label's own entry wins over those of its parts."""
        former, inherited = self.former(), defaultdict(list)
        for label, name in names.items():
            if successor := former.get(label):
                inherited[successor].append(name)
        own = {label: name for label, name in names.items() if label not in former}
        return {label: ", ".join(parts) for label, parts in inherited.items()} | own

    def read(self, rows: _Rows) -> _Rows:
        """Rows with `labels` and `not_labels`, in today's labels."""
        for step in self.steps:
            rows = rewritten(rows, step, predates=False)
        return rows


def rewritten(rows: _Rows, change: Change, predates: bool) -> _Rows:
    """The rows after one change.

    A merged label applies if any of its parts does, and is denied only if all of them are. Unless
    the rows are known to predate the change, they may also deny the merged label by its own name.
    """
    if labels_in(rows).isdisjoint(change):
        return rows
    parts = defaultdict(set)
    for old, new in change.items():
        parts[new].add(old)

    def successors(labels: list[str]) -> set[str]:
        return {new for label in labels if (new := change.get(label, label)) is not None}

    def denied(not_labels: list[str]) -> set[str]:
        said = set(not_labels)
        return {
            label
            for label in successors(not_labels)
            if said.issuperset(parts.get(label, ())) or (label in said and not predates)
        }

    applies = [x if x is None else sorted(successors(x)) for x in rows["labels"].to_pylist()]
    does_not = [
        None if not_labels is None else sorted(denied(not_labels).difference(labels or ()))
        for labels, not_labels in zip(applies, rows["not_labels"].to_pylist(), strict=True)
    ]
    return cast(_Rows, with_columns(rows, {"labels": applies, "not_labels": does_not}))
