"""A BERT checkpoint as an ONNX graph, so that running it takes neither PyTorch nor remote code.

The graph maps (texts, tokens) ids to (texts, tokens, width) states. It has no attention mask:
the texts of a batch must be equally long.

Dense layers run in 8-bit integers, at about three times the speed of floats. Each token's
activations get a scale of their own. The usual dynamic quantisation has one scale for the whole
batch, which would make a text's vector depend on its neighbours.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ssokse.native.arrays import Array

_CONTRIB = "com.microsoft"  # The operators that ONNX Runtime adds to the standard.
# Without VNNI, x86 adds two 8-bit products in 16 bits, and weights past 64 could overflow that.
_WEIGHT_LEVELS, _LEVELS = 64, 127


def bert_graph(config: Mapping[str, Any], weights: Mapping[str, Array]) -> bytes:
    """From a checkpoint's `config.json`, and its tensors by the names that Transformers gives."""
    graph = _Graph(config, weights)
    states = graph.embeddings("input_ids")
    for number in range(config["num_hidden_layers"]):
        states = graph.layer(states, f"encoder.layer.{number}")
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info(states, TensorProto.FLOAT, None)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "bert", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=10,
    )
    return bytes(model.SerializeToString())


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Array]) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def embeddings(self, ids: str) -> str:
        cells, scales = _quantised(self.weights["embeddings.word_embeddings.weight"], _LEVELS)
        words = self.node("Cast", self.node("Gather", cells, ids), to=TensorProto.FLOAT)
        words = self.node("Mul", words, self.node("Gather", scales, ids))

        # RoBERTa numbers its positions from after the padding token's id.
        first = 0 if self.config["model_type"] == "bert" else self.config["pad_token_id"] + 1
        positions = self._floats("embeddings.position_embeddings.weight")[first:]
        positions += self._floats("embeddings.token_type_embeddings.weight")[0]
        used = self.node("Slice", positions, np.array([0]), self.node("Shape", ids, start=1))
        return self.add_and_normalise(words, used, "embeddings")

    def layer(self, states: str, name: str) -> str:
        projections = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        quantised = self.quantise(states)
        attended = self.node(
            "MultiHeadAttention",
            *(self.dense(quantised, projection) for projection in projections),
            num_heads=self.config["num_attention_heads"],
            domain=_CONTRIB,
        )
        attended = self.dense(self.quantise(attended), f"{name}.attention.output.dense")
        states = self.add_and_normalise(states, attended, f"{name}.attention.output")

        inner = self.node("Gelu", self.dense(self.quantise(states), f"{name}.intermediate.dense"))
        fed = self.dense(self.quantise(inner), f"{name}.output.dense")
        return self.add_and_normalise(states, fed, f"{name}.output")

    def quantise(self, states: str) -> tuple[str, str]:
        """Bytes, and the largest magnitude of each token, by which they were divided."""
        largest = self.node("ReduceMax", self.node("Abs", states), np.array([-1]))
        scaled = self.node("Div", states, largest)
        return self.node("QuantizeLinear", scaled, np.float32(1 / _LEVELS), np.uint8(128)), largest

    def dense(self, quantised: tuple[str, str], name: str) -> str:
        states, largest = quantised
        cells, scales = _quantised(self.weights[f"{name}.weight"], _WEIGHT_LEVELS)
        factors = states, cells.T, np.float32(1 / _LEVELS), scales.ravel(), np.uint8(128)
        product = self.node("MatMulIntegerToFloat", *factors, domain=_CONTRIB)
        return self.node("Add", self.node("Mul", product, largest), self._floats(f"{name}.bias"))

    def add_and_normalise(self, states: str, residual: str, name: str) -> str:
        return self.node(
            "LayerNormalization",
            self.node("Add", states, residual),
            self._floats(f"{name}.LayerNorm.weight"),
            self._floats(f"{name}.LayerNorm.bias"),
            epsilon=self.config["layer_norm_eps"],
        )

    def node(self, operator: str, *inputs: str | Array | np.generic, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Array | np.generic) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _floats(self, name: str) -> Array:
        return self.weights[name].astype(np.float32)


def _quantised(rows: Array, levels: int) -> tuple[Array, Array]:
    """Whole numbers from -levels to levels, and a scale for each row."""
    largest = np.maximum(rows.max(1, keepdims=True), -rows.min(1, keepdims=True))
    scales = np.maximum(largest.astype(np.float32), 1e-12) / levels
    cells = rows / scales
    return np.rint(cells, out=cells).astype(np.int8), scales
