"""Rename, merge and retire a model's labels, from the model alone."""

import difflib
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus import vectors
from ssokse.corpus.label_changes import Change, LabelChanges, rewritten
from ssokse.errors import DataError
from ssokse.inference.scoring import Scorer
from ssokse.model.forward import Names
from ssokse.model.history import Origin, Reference
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.native.arrays import unit
from ssokse.native.arrow import with_columns
from ssokse.native.sparse import with_values
from ssokse.training.many_labels import name_axes, with_name_axes

COMPARED = 2000  # Labelled documents that show how a change moves the rates of tagging.


def plan(labels: LabelSet, asked: Change) -> Change:
    """What is left to do of the changes that a user asked for. Refuses any that are unsafe."""
    former = labels.changes.former()
    change = {old: new for old, new in asked.items() if old in labels and old != new}
    for old, new in asked.items():
        if old in former:
            if new != old and former[old] != (new and labels.changes.current(new)):
                raise DataError(f"{old!r} is no longer a label: {_fate(former[old])}")
        elif old not in labels:
            nearest = difflib.get_close_matches(old, labels.ids, 1, 0)[0]
            raise DataError(f"the model has no label {old!r}; the nearest is {nearest!r}")
    for old, new in change.items():
        if new in change:
            raise DataError(
                f"{old!r} would become {new!r}, which is itself changed, so old exports could be "
                "read in two ways; give each label its final name, and reuse none"
            )
        # A label may take back a name that it had, or that one of its parts had.
        if new in former and asked.get(new) != new and former[new] != old:
            raise DataError(
                f"{new!r} is a former label, and old exports may use it: {_fate(former[new])}; "
                f'choose another name, or free this one by adding "{new}": "{new}"'
            )
    if all(change.get(label, label) is None for label in labels):
        raise DataError("these changes would retire every label")
    return change | {new: new for new in change.values() if new is not None and new in labels}


def freed(labels: LabelSet, asked: Change) -> list[str]:
    """The former labels that `asked` maps to themselves, so that they can be used again."""
    return [label for label in labels.changes.former() if asked.get(label) == label]


def needs_refit(model: Model, change: Change) -> bool:
    """A merged label must be learnt. So must the place that a retired one leaves among rivals."""
    parts = Counter(change.values())
    retires = parts.pop(None, 0) > 0
    merges = any(count > 1 for count in parts.values())
    are_rivals = model.decisions.mode.single or model.ranker is not None
    return model.training.labelled > 0 and (merges or (retires and are_rivals))


def relabel(model: Model, asked: Change) -> Model:
    """Each key of `asked` becomes its value, or is retired if that is None."""
    assert model.labelled is not None
    change, reused = plan(model.labels, asked), freed(model.labels, asked)
    if not (change or reused):
        return model
    successors = [change.get(label, label) for label in model.labels]
    # Labels stand in the order that they came in, and a merged one is as late as its last part.
    last = {new: column for column, new in enumerate(successors) if new is not None}
    labels = LabelSet(
        ids=tuple(sorted(last, key=last.__getitem__)),
        names=LabelChanges((change,)).read_names(model.labels.names),
        changes=model.labels.changes.without(reused).then(change),
    )
    cells = [(labels.columns[new], old) for old, new in enumerate(successors) if new is not None]
    parts = csr_array(
        (np.ones(len(cells), np.float32), np.transpose(cells)), (len(labels), len(successors))
    )
    new = replace(
        _regrouped(model, labels, parts),
        labelled=_rows(model.labelled, change, sorted(last.values())),
        training=replace(model.training, origin=Origin.RELABEL),
    )
    if needs_refit(model, change):
        from ssokse.training.refit import refit  # A rename needs no TensorFlow.

        new = refit(new, recalibrate=True, afresh=True)
    return replace(new, training=replace(new.training, reference=_reference(model, new, parts)))


def _fate(successor: str | None) -> str:
    return "it was retired" if successor is None else f"it became {successor!r}"


def _regrouped(model: Model, labels: LabelSet, parts: csr_array) -> Model:
    """`parts` is (new labels, old labels). A label of one part keeps its numbers exactly."""
    sizes = parts.sum(1)[parts.tocoo().row]
    mean = with_values(parts, 1 / sizes)
    unit_sum = with_values(parts, 1 / np.sqrt(sizes))  # Of names that share no term.
    weights, decisions = model.weights, model.decisions
    model = replace(
        model,
        labels=labels,
        decisions=replace(decisions, thresholds=mean @ decisions.thresholds),
        base_rates=np.minimum(parts @ model.base_rates, 1),
    )
    if model.ranker:
        only_renames = parts.shape[0] == parts.shape[1]
        return model if only_renames else with_name_axes(model, unit(unit_sum @ name_axes(model)))
    return replace(
        model,
        names=Names(_product(unit_sum, model.names.rows), unit_sum @ model.names.axes),
        weights=weights._replace(
            head=mean @ weights.head,
            direct=_product(mean, weights.direct),
            bias=mean @ weights.bias,
        ),
    )


def _product(left: csr_array, right: csr_array) -> csr_array:
    product = (left @ right).sorted_indices()
    indices = (each.astype(right.indices.dtype) for each in (product.indices, product.indptr))
    return csr_array((product.data, *indices), product.shape)


def _rows(labelled: pa.Table, change: Change, old_columns: list[int]) -> pa.Table:
    ends = labelled["checked_columns"]
    moved = np.searchsorted(old_columns, ends.fill_null(0).to_numpy())
    columns = {"checked_columns": pa.array(moved, mask=np.asarray(ends.is_null()))}
    return vectors.in_order([with_columns(rewritten(labelled, change, True), columns)])


def _reference(old: Model, new: Model, parts: csr_array) -> Reference:
    """The old rates, moved as they move on the labelled documents, so that no drift is seen."""
    assert old.labelled is not None
    reference = old.training.reference
    if "label_frequencies" not in reference:
        return reference
    counts = vectors.counts_of(old.labelled[:COMPARED], len(old.vocabulary))
    given_before, bare_before = Scorer(old).tally(counts)
    given_after, bare_after = Scorer(new).tally(counts)
    frequencies = parts @ np.array([reference["label_frequencies"].get(x, 0) for x in old.labels])
    frequencies *= (given_after + 1) / (parts @ given_before + 1)
    untagged = reference["untagged_share"] + (bare_after - bare_before) / max(counts.shape[0], 1)
    return reference | Reference(
        label_frequencies=dict(zip(new.labels, np.minimum(frequencies, 1).tolist(), strict=True)),
        untagged_share=float(np.clip(untagged, 0, 1)),
    )
