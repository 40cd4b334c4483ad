"""A model's labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ssokse.corpus.label_changes import LabelChanges
from ssokse.corpus.label_checks import ExpectedLabels


@dataclass(frozen=True)
class LabelSet:
    """Labels in the order of their columns. A label keeps its column when others are added."""

    ids: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)  # Of those that were given one.
    changes: LabelChanges = field(default_factory=LabelChanges)  # What `relabel` has done.

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, label: str) -> bool:
        return label in self.columns

    @cached_property
    def columns(self) -> dict[str, int]:
        return {label: column for column, label in enumerate(self.ids)}

    def name_of(self, label: str) -> str:
        """A label that was given no name is its own."""
        return self.names.get(label, label)

    def expected(self, names: Mapping[str, str]) -> ExpectedLabels:
        """What the labels of documents are checked against, given those of a names file."""
        return ExpectedLabels(self.changes.read_names(names), self.ids, self.changes)

    def extended(self, seen: Iterable[str], names: Mapping[str, str]) -> "LabelSet":
        """With the labels that were `seen` or named, the new ones last, in alphabetical order."""
        new = sorted({*seen, *names} - set(self.ids))
        return replace(self, ids=(*self.ids, *new), names={**self.names, **names})
