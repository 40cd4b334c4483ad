"""Refit a model's probabilities and thresholds on a random sample. Its weights stay."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus import vectors
from ssokse.corpus.targets import Targets
from ssokse.errors import DataError
from ssokse.inference.scoring import Scorer
from ssokse.model.decisions import LabelMode
from ssokse.model.history import Origin, Reference
from ssokse.model.model import Model
from ssokse.model.shortlist import joined
from ssokse.native.sparse import stack
from ssokse.options import Rule
from ssokse.progress import counted
from ssokse.training.calibration import fit_decisions, quality
from ssokse.training.held_out import HELD_OUT_CELLS, LEAST_DOCUMENTS, LEAST_POSITIVES, HeldOut
from ssokse.training.near_copies import group_near_copies


def recalibrate(model: Model, sample: pa.Table) -> Model:
    """`sample` has the `text`, `labels` and `not_labels` of documents that are new to the model.

    Labels that the model lacks are passed over: it could not give them under any threshold.
    """
    # In the order of a hash, so that the order of the files does not decide what is cut.
    order = np.argsort(vectors.identities(sample["text"]), kind="stable")
    sample = sample.take(order[: max(HELD_OUT_CELLS // model.places, LEAST_DOCUMENTS)])
    held_out = _scored(model, sample)
    _check_enough(held_out)
    decisions = fit_decisions(held_out)
    model = replace(model, decisions=decisions)
    training = replace(
        model.training,
        origin=Origin.CALIBRATE,
        calibrated_on=model.training.labelled,
        held_out=quality(held_out, decisions),
        reference=_reference(model, sample["text"].combine_chunks()),
    )
    return replace(model, training=training)


def _scored(model: Model, sample: pa.Table) -> HeldOut:
    """Without the documents that get no label whatever their scores."""
    texts = sample["text"].combine_chunks()
    parts = list(Scorer(model).score_all(texts))
    rows = stack([part.rows for part in parts], parts[0].rows.shape[1])
    logits = np.vstack([part.logits for part in parts])
    usable = np.flatnonzero(~np.concatenate([part.withheld(Rule()) for part in parts]))

    labels = model.labels.extended(vectors.labels_in(sample), {})
    groups = group_near_copies(rows[usable], vectors.identities(texts)[usable])
    return HeldOut.of(
        mode=_mode(model.decisions.mode, sample),
        shortlist=joined([part.shortlist for part in parts])[usable],
        logits=logits[usable],
        targets=Targets.of(sample, labels.ids),
        rows=usable,
        sources=np.full(len(usable), vectors.Source.RANDOM),
        copies=max(len(groups), 1) / max(len(np.unique(groups)), 1),
    )


def _mode(trained: LabelMode, sample: pa.Table) -> LabelMode:
    """A model that gives every document a label learns here that some have none."""
    if not trained.single:
        return trained
    sizes = pc.list_value_length(sample["labels"]).to_numpy()
    if several := int(np.sum(sizes > 1)):
        raise DataError(
            f"this model gives one label a document, but the sample has several on "
            f"{counted(several, 'document')}; train it again with --label-mode multiple"
        )
    checked_whole = sample["not_labels"].is_null().to_numpy()
    return LabelMode.AT_MOST_ONE if np.any(sizes[checked_whole] == 0) else trained


def _check_enough(held_out: HeldOut) -> None:
    documents, positives = len(held_out.logits), int(held_out.applies.sum())
    if documents < LEAST_DOCUMENTS or positives < LEAST_POSITIVES:
        raise DataError(
            f"calibrating takes at least {LEAST_DOCUMENTS} labelled documents that the model was "
            f"not trained on and does not find unfamiliar, with {LEAST_POSITIVES} of its labels "
            f"among them; this sample has {documents:,} with {positives:,}"
        )
    present = held_out.shortlist.take(held_out.shortlist.totals(held_out.applies) > 0)
    if not np.any(present & held_out.checked & ~held_out.applies):
        raise DataError(
            "the sample has only positive examples, so no threshold could be wrong; label a "
            "random one, as `ssokse select --random-share 1` draws"
        )


def _reference(model: Model, texts: pa.Array) -> Reference:
    """New thresholds give other labels, which later runs must not take for drift."""
    given, untagged = Scorer(model).tally(texts)
    return model.training.reference | Reference(
        documents=len(texts),
        untagged_share=untagged / len(texts),
        label_frequencies=dict(zip(model.labels, (given / len(texts)).tolist(), strict=True)),
    )
