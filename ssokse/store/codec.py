"""A model as named parts, and back."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.errors import DataError
from ssokse.model.decisions import Decisions
from ssokse.model.model import Model, Weights
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.training.names import Names
from ssokse.training.space import Space

FORMAT = 1
PARTS = ("model.json", "arrays.npz", "labelled.arrow")
_Record = TypeVar("_Record", Space, Names, Weights, Decisions)


def check_format(found: int, folder: str) -> None:
    if found > FORMAT:
        raise DataError(f"{folder} is in model format {found}, newer than {FORMAT}; upgrade ssokse")


def decode(read: Callable[[str], bytes], folder: str, labelled: bool) -> Model:
    """`read` gives a part by its name. Without `labelled`, what only an update needs is unread."""
    description = json.loads(read("model.json"))
    check_format(description["format"], folder)
    arrays = np.load(io.BytesIO(read("arrays.npz")), allow_pickle=False)
    table = pa.ipc.open_file(read("labelled.arrow")).read_all() if labelled else None
    return _decode(description, arrays, table)


def encode(model: Model) -> dict[str, bytes]:
    assert model.labelled is not None
    analyser = model.analyser
    description = {
        "format": FORMAT,
        "settings": asdict(model.settings),
        "analyser": analyser and analyser.to_json(),
        "training": model.training,
        "labels": model.labels,
        "label_names": model.label_names,
        "vocabulary": model.vocabulary,
        "words": model.words,
    }
    values = {"base_rates": model.base_rates}
    for group in "space", "names", "weights", "decisions":
        values |= {f"{group}.{name}": value for name, value in vars(getattr(model, group)).items()}
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, csr_array):
            arrays |= {
                f"{name}.{p}": getattr(value, p) for p in ("data", "indices", "indptr", "shape")
            }
        elif value is not None:
            arrays[name] = value
    packed, table = io.BytesIO(), io.BytesIO()
    np.savez(packed, **arrays)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(table, model.labelled.schema, options=options) as writer:
        writer.write_table(model.labelled.combine_chunks())
    text = json.dumps(description, indent=1, sort_keys=True)
    return dict(zip(PARTS, [text.encode(), packed.getvalue(), table.getvalue()], strict=True))


def _decode(description: dict[str, Any], arrays: Any, labelled: pa.Table | None) -> Model:
    def value(name: str) -> Any:
        if f"{name}.data" in arrays:
            *parts, shape = (arrays[f"{name}.{p}"] for p in ("data", "indices", "indptr", "shape"))
            matrix = csr_array(tuple(parts), tuple(shape.tolist()))
            matrix.check_format()  # Compiled code trusts these indices.
            return matrix
        found = arrays.get(name)
        return found.item() if found is not None and found.ndim == 0 else found

    def record(kind: type[_Record]) -> _Record:
        return kind(**{f.name: value(f"{kind.__name__.lower()}.{f.name}") for f in fields(kind)})

    analyser = description["analyser"]
    return Model(
        settings=Settings(**description["settings"]),
        analyser=analyser and Analyser.from_json(analyser),
        vocabulary=description["vocabulary"],
        words=description["words"],
        labels=description["labels"],
        label_names=description["label_names"],
        names=record(Names),
        space=record(Space),
        weights=record(Weights),
        decisions=record(Decisions),
        base_rates=value("base_rates"),
        training=description["training"],
        labelled=labelled,
    )
