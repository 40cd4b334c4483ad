"""Run a teacher's network on batches of token ids. This is all that a worker needs of it."""

import os
from typing import NamedTuple

import numpy as np

from ssokse.native.arrays import Array


class Network(NamedTuple):
    graph: bytes  # In ONNX.
    pools_first_token: bool


class Encoder:
    """Safe to share between threads. A text's vector does not depend on the rest of its batch."""

    def __init__(self, network: Network) -> None:
        # Left alone, ONNX Runtime reports to its makers over the network.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Batches share out the cores with less waiting.
        options.log_severity_level = 4  # Its errors reach us as exceptions.
        self._session = onnxruntime.InferenceSession(
            network.graph, options, providers=["CPUExecutionProvider"]
        )
        self._pools_first_token = network.pools_first_token

    def __call__(self, ids: Array) -> Array:
        """(texts, tokens) ids, with no padding, to (texts, width) vectors."""
        ids = ids.astype(np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        inputs = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, inputs)[0]
        return np.asarray(states[:, 0] if self._pools_first_token else states.mean(1), np.float32)
