"""Format 2: what is stored, under which key.

Keys are spelt out so that renaming a field changes no file. Whatever gives a weight its meaning
is among them, so that changing a default changes no stored model.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ssokse.corpus.label_changes import LabelChanges
from ssokse.corpus.vectors import with_all_columns
from ssokse.model.decisions import Decisions, LabelMode
from ssokse.model.familiarity import Familiarity
from ssokse.model.features import KernelFeatures, TaughtFeatures
from ssokse.model.forward import Names, Weights
from ssokse.model.history import Origin, Quality, Recipe, Training
from ssokse.model.interface import Form, Interface
from ssokse.model.kernels import make_kernel
from ssokse.model.labels import LabelSet
from ssokse.model.model import Model
from ssokse.model.space import Space
from ssokse.native.tables import PackedTable
from ssokse.options import Rule
from ssokse.settings import Addition, Settings
from ssokse.store.format2_ranker import decode_ranker, encode_ranker
from ssokse.store.matrices import Arrays, flattened, sparse
from ssokse.text.analyser import Analyser
from ssokse.text.terms import kinds_of

_SETTINGS = (
    *("language", "html", "label_mode", "teacher", "teacher_documents"),
    *("min_df", "max_terms", "seed", "kernel", "gamma", "budget", "rank"),
    *("alpha", "beta", "lambda1", "lambda2", "lambda3"),
    *("steps", "folds", "learning_rate", "encoder_rate"),
)
_RULE = ("threshold", "top_k", "min_precision", "tag_unfamiliar")
Json = dict[str, Any]


class Stored(NamedTuple):
    description: Json
    arrays: Arrays
    labelled: pa.Table | None


def encode(model: Model) -> Stored:
    space, weights, decisions = model.space, model.weights, model.decisions
    kernel, familiarity = space.features.kernel, model.familiarity
    assert model.labelled is not None
    description = {
        "settings": {key: getattr(model.settings, key) for key in _SETTINGS},
        # Those that are on, so that an addition of a later release is off.
        "additions": [addition for addition in Addition if model.settings.uses(addition)],
        "analyser": model.analyser and model.analyser.to_json(),
        "vocabulary": model.vocabulary,
        "words": model.words,
        "labels": list(model.labels),
        "label_names": dict(model.labels.names),
        "label_changes": [dict(step) for step in model.labels.changes.steps],
        "interface": _encode_interface(model.interface),
        "kernel": {"name": kernel.name, **kernel.parameters},
        "space": {
            "documents": space.documents,
            "whitened": space.whitened,
            "taught": isinstance(space.features, TaughtFeatures),
            "normalised": space.normalised,
            "direct_scale": space.direct_scale,
        },
        "decisions": {
            "mode": decisions.mode,
            "slope": decisions.slope,
            "intercept": decisions.intercept,
            "shared": decisions.shared,
            "floor": decisions.floor,
        },
        "familiarity": familiarity
        and {"patience": familiarity.patience, "documents": familiarity.documents},
        "training": _encode_training(model.training),
    }
    arrays = {
        "space.term_weights": space.term_weights,
        **flattened("space.budget", kernel.budget),
        "space.mean": space.mean,
        "space.moments": space.moments,
        "space.shrinkage": space.shrinkage,
        **flattened("names.rows", model.names.rows),
        "names.axes": model.names.axes,
        "weights.encoder": weights.encoder,
        "weights.decoder": weights.decoder,
        "weights.head": weights.head,
        **flattened("weights.direct", weights.direct),
        "weights.bias": weights.bias,
        "weights.gains": weights.gains,
        "decisions.thresholds": decisions.thresholds,
        "decisions.precisions": decisions.precisions,
        "base_rates": model.base_rates,
    }
    if space.features.basis is not None:
        arrays["space.basis"] = space.features.basis
    if isinstance(space.features, TaughtFeatures):
        arrays["space.taught.cells"] = space.features.table.cells
        arrays["space.taught.scales"] = space.features.table.scales
    if familiarity:
        arrays["familiarity.worth"] = familiarity.worth
        arrays["familiarity.prior"] = familiarity.prior
        arrays["familiarity.cuts"] = familiarity.cuts
        arrays["familiarity.frequencies"] = familiarity.frequencies
        arrays["familiarity.topicality"] = familiarity.topicality
    if model.ranker:
        description["ranker"], more = encode_ranker(model.ranker)
        arrays |= more
    return Stored(description, arrays, model.labelled.drop_columns("text"))


def decode(stored: Stored) -> Model:
    """Raises KeyError for anything that is missing."""
    description, arrays, labelled = stored
    off = tuple(str(each) for each in Addition if each not in description["additions"])
    limits = description.get("ranker")
    return Model(
        settings=Settings(without=off, **{key: description["settings"][key] for key in _SETTINGS}),
        analyser=description["analyser"] and Analyser.from_json(description["analyser"]),
        vocabulary=description["vocabulary"],
        words=description["words"],
        labels=LabelSet(
            ids=tuple(description["labels"]),
            names=description["label_names"],
            changes=LabelChanges(tuple(description["label_changes"])),
        ),
        interface=_decode_interface(description["interface"]),
        names=Names(rows=sparse("names.rows", arrays), axes=arrays["names.axes"]),
        space=_decode_space(description, arrays),
        weights=Weights(
            encoder=arrays["weights.encoder"],
            decoder=arrays["weights.decoder"],
            head=arrays["weights.head"],
            direct=sparse("weights.direct", arrays),
            bias=arrays["weights.bias"],
            gains=arrays["weights.gains"],
        ),
        ranker=decode_ranker(limits, arrays) if limits else None,
        decisions=_decode_decisions(description["decisions"], arrays),
        familiarity=_decode_familiarity(description["familiarity"], arrays),
        base_rates=arrays["base_rates"],
        training=_decode_training(description["training"]),
        labelled=None if labelled is None else with_all_columns(labelled),
    )


def _decode_space(description: Json, arrays: Arrays) -> Space:
    space = description["space"]
    kernel = make_kernel(budget=sparse("space.budget", arrays), **description["kernel"])
    basis = arrays["space.basis"] if space["whitened"] else None
    features = KernelFeatures(kernel, basis)
    if space["taught"]:
        cells, scales = arrays["space.taught.cells"], arrays["space.taught.scales"]
        features = TaughtFeatures(
            kernel, basis, PackedTable(cells, scales, len(arrays["space.mean"]))
        )
    return Space(
        term_weights=arrays["space.term_weights"],
        kinds=kinds_of(description["vocabulary"]),
        features=features,
        mean=arrays["space.mean"],
        moments=arrays["space.moments"],
        documents=space["documents"],
        shrinkage=arrays["space.shrinkage"],
        normalised=space["normalised"],
        direct_scale=space["direct_scale"],
    )


def _decode_familiarity(familiarity: Json | None, arrays: Arrays) -> Familiarity | None:
    if familiarity is None:
        return None
    return Familiarity(
        worth=arrays["familiarity.worth"],
        prior=arrays["familiarity.prior"],
        cuts=arrays["familiarity.cuts"],
        patience=familiarity["patience"],
        frequencies=arrays["familiarity.frequencies"],
        topicality=arrays["familiarity.topicality"],
        documents=familiarity["documents"],
    )


def _decode_decisions(decisions: Json, arrays: Arrays) -> Decisions:
    return Decisions(
        mode=LabelMode(decisions["mode"]),
        slope=decisions["slope"],
        intercept=decisions["intercept"],
        shared=decisions["shared"],
        thresholds=arrays["decisions.thresholds"],
        floor=decisions["floor"],
        precisions=arrays["decisions.precisions"],
    )


def _encode_training(training: Training) -> Json:
    quality = training.held_out
    return {
        "origin": training.origin,
        "documents": training.documents,
        "labelled": training.labelled,
        "calibrated_on": training.calibrated_on,
        "recipe": {"lambda3": training.recipe.lambda3, "steps": training.recipe.steps},
        "held_out": quality
        and {
            "documents": quality.documents,
            "average_precision": quality.average_precision,
            "f1": quality.f1,
            "chance": quality.chance,
        },
        "reference": training.reference,
        "corpora": list(training.corpora),
    }


def _decode_training(training: Json) -> Training:
    quality = training["held_out"]
    if quality:
        keys = "documents", "average_precision", "f1", "chance"
        quality = Quality(*(quality[key] for key in keys))
    return Training(
        origin=Origin(training["origin"]),
        documents=training["documents"],
        labelled=training["labelled"],
        calibrated_on=training["calibrated_on"],
        recipe=Recipe(training["recipe"]["lambda3"], training["recipe"]["steps"]),
        held_out=quality,
        reference=training["reference"],
        corpora=tuple(training["corpora"]),
    )


def _encode_interface(interface: Interface) -> Json:
    return {
        "form": interface.form,
        # Pairs, since their order counts. A value that JSON cannot hold comes back as text.
        "classes": [
            [label, value if isinstance(value, int | float) else label]
            for label, value in interface.classes.items()
        ],
        "text_fields": list(interface.text_fields),
        "rule": {key: np.asarray(getattr(interface.rule, key)).item() for key in _RULE},
    }


def _decode_interface(interface: Json) -> Interface:
    return Interface(
        form=Form(interface["form"]),
        classes=dict(interface["classes"]),
        text_fields=tuple(interface["text_fields"]),
        rule=Rule(**{key: interface["rule"][key] for key in _RULE}),
    )
