"""Find labels that are accidents of an export, before anything learns them."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.label_changes import LabelChanges
from ssokse.errors import DataError
from ssokse.progress import counted
from ssokse.text.analyser import fold

SHOWN = 5  # Examples of each problem.
SHOWN_PLACES = 2  # For each label.
# What pandas, R, databases and spreadsheets write for a missing value, and people for a doubt.
# "none" and "other" are often real classes, so they are not here.
NULL_MARKERS = frozenset(
    [
        *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "NaT", "None", "undefined"),
        *(
            "NULL",
            "Null",
            "null",
            "(null)",
            "<null>",
            "set()",
            "character(0)",
            "\\N",
            "-1",
            "-1.0",
            "-",
            "--",
            "?",
        ),
        *("#N/A", "#REF!", "#VALUE!", "#NAME?", "#NULL!"),
    ]
)
# Of the labels that hold each separator, the share that must be made of other labels. A large
# thesaurus has a few by chance ("Economics, Medical"), and most with spaces are plain phrases.
_JOINED_SHARE = {**dict.fromkeys(",;|#\n\t", 1 / 3), **dict.fromkeys("/+& ", 1 / 2)}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?").fullmatch
_ENTRY = r"(0(\.[0-9]*)?|1(\.0*)?|[Tt]rue|[Ff]alse)"  # Of a vector, which may hold probabilities.
_BIT = re.compile(_ENTRY).fullmatch
_BITS = re.compile(rf"[\[(]?\s*{_ENTRY}([\s,;|]+{_ENTRY})+\s*[\])]?").fullmatch
_BIT_STRING = re.compile(r"[01]{3,}").fullmatch
# In brackets, or as Python, R or Scala prints a collection.
_WRAPPED = re.compile(
    r"\s*(\[.*\]|\{.*\}|\(\s*['\"].*\)|(c|list|array|List|Set|\w*Array\w*)\(.*\))\s*", re.DOTALL
).fullmatch


@dataclass(frozen=True)
class ExpectedLabels:
    """The labels that the user has vouched for, which are never taken for accidents."""

    listed: Collection[str] = ()  # Those of a names file. If there are any, no other may occur.
    known: Collection[str] = ()  # Those of the model at hand.
    changes: LabelChanges = field(default_factory=LabelChanges)  # How its former labels are read.

    def __post_init__(self) -> None:
        if self.listed and (lacking := sorted(set(self.known) - set(self.listed))):
            raise DataError(
                f"--label-names lacks {counted(len(lacking), 'label')} of the model: "
                f"{_some([repr(label) for label in lacking])}; list every label, or rename, merge "
                "or retire labels first with `ssokse relabel`"
            )


def refuse(problems: Sequence[str]) -> None:
    """Raise one error for all of the problems, if there are any."""
    if problems:
        raise DataError(". Also, ".join(problems))


def label_problems(
    labelled: pa.Table,
    expected: ExpectedLabels,
    place: Callable[[int], str] | None = None,
    from_files: bool = True,
) -> list[str]:
    """A sentence for each kind of problem, with examples.

    Args:
        labelled: A row for each document, with its `labels` and `not_labels`.
        expected: The labels that are known to be meant.
        place: Says where the document in a row came from.
        from_files: False if a program gave the labels, so that no flag of the readers can help.
    """
    usage = _Usage(labelled, place)
    meant = {*expected.listed, *expected.known}
    suspects = usage.labels - meant
    problems = []
    for find in _vectors, _null_markers, _lists, _look_alikes:
        for found in find(suspects, meant, usage):
            flag = f" ({found.flag})" if found.flag and from_files else ""
            problems.append(f"{found.problem}{flag}, or list them in --label-names if meant")
            suspects = suspects - found.labels  # Each label is named for one problem only.
    if expected.listed and suspects:
        problems.append(_unlisted(suspects, expected.listed, usage))
    return problems


class _Usage:
    def __init__(self, labelled: pa.Table, place: Callable[[int], str] | None) -> None:
        self.columns = [labelled[name].combine_chunks() for name in ("labels", "not_labels")]
        self.place = place
        self.labels = {x for column in self.columns for x in column.flatten().unique().to_pylist()}

    def shown(self, label: str) -> str:
        """The label, written so that its spaces show, and where it stands."""
        rows = sorted(
            row
            for column in self.columns
            for row in pc.list_parent_indices(column)
            .filter(pc.equal(column.flatten(), label))
            .to_pylist()
        )
        name = repr(label[:80])
        if not rows:
            return f"{name} (a known label)"
        if not self.place:
            return f"{name} ({counted(len(rows), 'document')})"
        places = [self.place(row) for row in rows[:SHOWN_PLACES]]
        if len(rows) > SHOWN_PLACES:
            places.append(f"{len(rows) - SHOWN_PLACES:,} more")
        return f"{name} ({'; '.join(places)})"

    def examples(self, labels: Collection[str]) -> str:
        return _some([self.shown(label) for label in sorted(labels)[:SHOWN]], len(labels))


class _Found(NamedTuple):
    labels: set[str]
    problem: str  # With how to mend it.
    flag: str = ""  # How the readers can mend it.


def _vectors(suspects: set[str], meant: set[str], usage: _Usage) -> Iterator[_Found]:
    """Whole vectors as labels; or 0 and 1, which most documents have both of."""
    if not suspects:
        return
    if all(map(_BIT, usage.labels)):
        sizes = usage.columns[0].value_lengths().drop_null().to_numpy()
        if (sizes > 1).sum() <= len(sizes) / 2:
            return
    elif all(map(_BIT_STRING, usage.labels)):
        if len(set(map(len, usage.labels))) > 1:
            return
    elif not all(map(_BITS, usage.labels)):
        return
    yield _Found(
        suspects,
        f"the labels are 0/1 vectors, which do not say what their places stand for: "
        f"{usage.examples(suspects)}; list the labels that apply",
        "or give each a column and pass --label-columns",
    )


def _null_markers(suspects: set[str], meant: set[str], usage: _Usage) -> Iterator[_Found]:
    if found := {x for x in suspects if x.strip() in NULL_MARKERS or not x.strip()}:
        yield _Found(
            found,
            f"labels look like marks of a missing value: {usage.examples(found)}; leave such "
            "documents unlabelled",
            "as --null-labels does",
        )


def _lists(suspects: set[str], meant: set[str], usage: _Usage) -> Iterator[_Found]:
    if found := set(filter(_WRAPPED, suspects)):
        yield _Found(
            found,
            f"labels look like lists or objects: {usage.examples(found)}; give a plain list",
            "--label-separator ',' reads one like [a, b]",
        )
    labels = {_key(label) for label in usage.labels | meant}
    suspects = suspects - found
    for separator, share in _JOINED_SHARE.items():
        parts = {
            label: [_key(part) for part in label.split(separator) if part.strip()]
            for label in suspects
            if separator in label
        }
        parts = {label: each for label, each in parts.items() if len(each) > 1}
        alone = labels
        if share < 1 / 2:  # A label may never occur alone, but in a list it takes any place.
            alone = labels | ({x[0] for x in parts.values()} & {x[-1] for x in parts.values()})
        found = {label for label, each in parts.items() if alone.issuperset(each)}
        if found and len(found) >= share * len(parts):
            suspects = suspects - parts.keys()
            yield _Found(
                set(parts),
                f"labels are lists of other labels: {usage.examples(found)}; split them",
                f"as --label-separator {separator!r} does for a cell or a string",
            )


def _look_alikes(suspects: set[str], meant: set[str], usage: _Usage) -> Iterator[_Found]:
    groups = defaultdict(list)
    for label in sorted(suspects | meant):
        groups[_key(label)].append(label)
    alike = [each for each in groups.values() if len(each) > 1 and not suspects.isdisjoint(each)]
    if alike:
        examples = [" and ".join(map(usage.shown, each[:SHOWN])) for each in alike[:SHOWN]]
        yield _Found(
            {label for each in alike for label in each},
            "labels differ only in case, spacing, punctuation, Unicode form or number format: "
            f"{_some(examples, len(alike))}; spell each one way",
        )


def _unlisted(labels: set[str], listed: Collection[str], usage: _Usage) -> str:
    examples = [
        f"{usage.shown(label)}, nearest to {difflib.get_close_matches(label, listed, 1, 0)[0]!r}"
        for label in sorted(labels)[:SHOWN]
    ]
    return (
        f"--label-names does not list {counted(len(labels), 'label')}: "
        f"{_some(examples, len(labels))}; correct the documents, or add to the list"
    )


def _key(label: str) -> str | Decimal:
    """Equal for labels that a reader would take for the same."""
    folded = "".join(fold(label).replace("\u200b", "").split())
    folded = folded.rstrip(".,;").strip("'\"") or folded
    if _NUMBER(folded):
        with suppress(ArithmeticError):
            return Decimal(folded)
    return folded


def _some(examples: Sequence[str], count: int | None = None) -> str:
    more = (count or len(examples)) - SHOWN
    return ", ".join(examples[:SHOWN]) + (f" and {more:,} more" if more > 0 else "")
