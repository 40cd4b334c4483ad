"""Find and read a teacher's files, on the model hub or in a folder. None of them is code."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ssokse.errors import SsokseError, UsageError
from ssokse.native.arrays import Array
from ssokse.progress import log

# What `auto` picks. Both are under the Apache licence 2.0.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
_CONFIG, _TOKENISER, _POOLING = "config.json", "tokenizer.json", "1_Pooling/config.json"
_WEIGHTS, _EXPORT = "model.safetensors", "onnx/model.onnx"


@dataclass(frozen=True)
class Checkpoint:
    """A folder as Sentence Transformers saves one."""

    name: str  # Finds the same files again: a hub name with its revision, or a folder.
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._json(_CONFIG)

    @cached_property
    def tokeniser(self) -> str:
        return (self.folder / _TOKENISER).read_text(encoding="utf-8")

    @property
    def pools_first_token(self) -> bool:
        """Otherwise a text's vector is the mean of its tokens'."""
        pooling = self._json(_POOLING) if (self.folder / _POOLING).exists() else {}
        return bool(pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls")

    @cached_property
    def digest(self) -> str:
        """Of everything that decides a vector."""
        network = self.folder / (_WEIGHTS if self._is_bert else _EXPORT)
        with network.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(json.dumps([self.config, self.tokeniser, self.pools_first_token]).encode())
        return digest.hexdigest()[:16]

    def graph(self) -> bytes:
        """The network, in ONNX."""
        from ssokse.teacher.bert import bert_graph

        if self._is_bert:
            return bert_graph(self.config, self._weights())
        if not (self.folder / _EXPORT).exists():
            raise ValueError(f"it needs {_EXPORT}, or else to be a BERT or RoBERTa with {_WEIGHTS}")
        return (self.folder / _EXPORT).read_bytes()

    def input_embeddings(self) -> Array | None:
        """(tokens, width), unless they are locked up in an export."""
        return self._weights()["embeddings.word_embeddings.weight"] if self._is_bert else None

    @property
    def _is_bert(self) -> bool:
        return _is_bert(self.config) and (self.folder / _WEIGHTS).exists()

    def _weights(self) -> dict[str, Array]:
        from safetensors.numpy import load_file

        found = load_file(self.folder / _WEIGHTS)
        return {name.removeprefix("bert.").removeprefix("roberta."): found[name] for name in found}

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / name).read_bytes()))


def find_checkpoint(teacher: str, language: str) -> Checkpoint:
    """`teacher` is auto, a folder, or a name on the model hub with an optional @revision."""
    if teacher == "auto":
        return _download(ENGLISH if language == "english" else MULTILINGUAL)
    if (folder := Path(os.path.abspath(os.path.expanduser(teacher)))).is_dir():
        return Checkpoint(str(folder), folder)
    return _download(teacher)


def _is_bert(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def _download(teacher: str) -> Checkpoint:
    """Into the hub's own cache, which serves later trainings, with a network or without."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    name, _, revision = teacher.partition("@")

    def fetch(revision: str | None, *files: str) -> Path:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(files)))

    try:
        log.info("Fetching the teacher %s", name)
        folder = fetch(revision or None, _CONFIG, _TOKENISER, _POOLING)
        commit = folder.name
        checkpoint = Checkpoint(f"{name}@{commit}", folder)
        if not (_is_bert(checkpoint.config) and (fetch(commit, _WEIGHTS) / _WEIGHTS).exists()):
            fetch(commit, _EXPORT)
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise UsageError(
            f"the teacher {teacher} is neither a folder nor a model that the hub offers"
        ) from None
    except Exception as error:  # The network's, of many kinds, and worth a retry.
        raise SsokseError(
            f"cannot download the teacher {name}; give a folder that holds it, or try again: "
            + " ".join(str(error).split())
        ) from None
    return checkpoint
