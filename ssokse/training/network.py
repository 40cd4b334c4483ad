"""The SS-OKSE loss and its optimiser, in TensorFlow."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from ssokse.errors import DataError
from ssokse.model.model import DIRECT_SCALE, Weights
from ssokse.native.arrays import TINY, Array
from ssokse.settings import Settings
from ssokse.training.examples import Batch, Examples, batch_size

NAME_GAINS = np.array([3.0, 6.0], np.float32)  # Their prior: on semantic and on term cosines.
MOMENTUM = 0.8
_VECTOR, _MATRIX = tf.TensorSpec([None]), tf.TensorSpec([None, None])
_INDICES, _CELLS = tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, 2], tf.int64)
_BATCH = Batch(_MATRIX, _INDICES, _MATRIX, _MATRIX, _MATRIX, _CELLS, _VECTOR, _INDICES)


class Network(tf.Module):  # type: ignore[misc]
    """One traced graph, fitted many times: to each fold, then to every labelled document.

    Rows are documents, so `encoder`, `decoder` and `head` are the paper's Wx, W~x and W~y,
    the first transposed.
    """

    def __init__(self, examples: Examples, settings: Settings) -> None:
        super().__init__()
        self.examples, self.settings = examples, settings
        space = examples.space
        self.moments = tf.constant(space.moments)
        self.gram = tf.constant(examples.kernel.gram()) if space.basis is None else None
        self.start = space.first_encoder(settings.seed)
        # Penalties pull toward kernel PCA where that is the start, and otherwise toward zero.
        self.anchor = self.start * (space.basis is not None)
        self.name_axes = tf.constant(examples.names.axes)
        self.parameters = {
            name: tf.Variable(0.0, shape=tf.TensorShape(None), name=name)
            for name in ("encoder", "decoder", "head", "direct", "bias", "gains")
        }
        self.slots = {
            name: [tf.Variable(0.0, shape=tf.TensorShape(None)) for _ in ("squares", "velocity")]
            for name in self.parameters
        }
        # Flat tensors into a concrete function: any other call costs as much as a small step.
        traced = tf.function(self._descend, autograph=False)
        self._step = traced.get_concrete_function(tf.TensorSpec([5]), *_BATCH)

    def reconstruction(self, encoder: tf.Tensor, decoder: tf.Tensor) -> tf.Tensor:
        """The mean of K(x,x) - 2 k.z + z K(B,B) z over all documents. K(x,x) is always one."""
        with_features = tf.matmul(self.moments, encoder)
        codes = tf.matmul(encoder, with_features, transpose_a=True)
        # Whitening has made K(B,B) the identity.
        with_budget = decoder if self.gram is None else tf.matmul(self.gram, decoder)
        overlaps = tf.matmul(decoder, with_budget, transpose_a=True)
        return 1 - 2 * tf.reduce_sum(decoder * with_features) + tf.reduce_sum(codes * overlaps)

    def logits(self, batch: Batch, weights: dict[str, tf.Tensor]) -> tf.Tensor:
        space, examples = self.examples.space, self.examples
        encoder = weights["encoder"] * space.shrinkage
        if self.settings.uses("shrinkage"):
            codes = tf.matmul(batch.features - space.mean, encoder)
            codes *= tf.math.rsqrt(tf.reduce_sum(codes * codes, 1, keepdims=True) + TINY)
        else:
            codes = tf.matmul(batch.features, encoder)

        def chosen(values: tf.Tensor, axis: int = 0) -> tf.Tensor:
            return tf.gather(values, batch.labels, axis=axis) if examples.sampled else values

        semantic_gain, term_gain = tf.unstack(weights["gains"], 2)
        head = chosen(weights["head"]) + semantic_gain * chosen(self.name_axes)
        logits = tf.matmul(codes, head, transpose_b=True) + term_gain * batch.name_cosines
        shape = tf.shape(batch.targets, tf.int64)
        if examples.pruned:
            terms = batch.values * tf.gather(weights["direct"], batch.pairs)
            logits += DIRECT_SCALE * tf.scatter_nd(batch.cells, terms, shape)
        elif len(examples.terms):
            size = [shape[0], len(examples.terms)]
            rows = tf.SparseTensor(batch.cells, DIRECT_SCALE * batch.values, size)
            logits += tf.sparse.sparse_dense_matmul(rows, chosen(weights["direct"], axis=1))
        return logits + chosen(weights["bias"])

    def loss(
        self,
        batch: Batch,
        weights: dict[str, tf.Tensor],
        labelled: tf.Tensor,
        lambda3: tf.Tensor,
        base_logit: tf.Tensor,
    ) -> tf.Tensor:
        """Mean losses, and penalties shared among the `labelled` documents."""
        settings, half_square = self.settings, tf.nn.l2_loss
        entropy = _cross_entropy(self.logits(batch, weights), batch.targets, batch.importance)
        penalty = (
            settings.lambda1 * half_square(weights["encoder"] - self.anchor)
            + settings.lambda2 * half_square(weights["decoder"] - self.anchor)
            + lambda3 * (half_square(weights["head"]) + half_square(weights["direct"]))
            + half_square(weights["gains"] - NAME_GAINS)
            + settings.uses("bias-prior") * half_square(weights["bias"] - base_logit)
        )
        return (
            settings.alpha / 2 * self.reconstruction(weights["encoder"], weights["decoder"])
            + settings.beta * entropy / tf.cast(tf.shape(batch.targets)[0], tf.float32)
            + penalty / labelled
        )

    def fit(
        self,
        rows: Array,
        lambda3: float,
        steps: int,
        start: Weights | None = None,
        progress: Callable[[], object] = lambda: None,
    ) -> Weights:
        """Train on the labelled documents at `rows`, from scratch or onward from `start`."""
        examples = self.examples
        pairs = examples.pairs(rows) if examples.pruned else None
        rates = examples.targets.base_rates(rows)
        base_logits = np.log(rates / (1 - rates))
        self._load(start or self._first_weights(base_logits), pairs)
        batches = examples.batches(rows, batch_size(len(rows)), pairs, self.settings.seed)
        for step, batch in enumerate(islice(batches, steps)):
            # The size falls to zero, so a fit ends at rest and not on its last batch's noise.
            pace = min((step + 1) / 4, 1 - step / steps)
            memory = min(step / (step + 1), 0.98)  # Starts as a plain mean, which has no bias.
            scalars = np.array([len(rows), lambda3, base_logits.mean(), pace, memory], np.float32)
            if not np.isfinite(self._step(*map(tf.constant, [scalars, *batch]))):
                raise DataError("training diverged; lower --learning-rate or --encoder-rate")
            progress()
        return self._weights(pairs)

    def _descend(self, scalars: tf.Tensor, *batch: tf.Tensor) -> tf.Tensor:
        labelled, lambda3, base_logit, pace, memory = tf.unstack(scalars)
        weights = {name: tf.identity(variable) for name, variable in self.parameters.items()}
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = self.loss(Batch(*batch), weights, labelled, lambda3, base_logit)
        for name, gradient in tape.gradient(loss, weights).items():
            coder = name in ("encoder", "decoder")
            rate = self.settings.encoder_rate if coder else self.settings.learning_rate
            squares, velocity = self.slots[name]
            tf.raw_ops.ResourceApplyRMSProp(
                var=self.parameters[name].handle,
                ms=squares.handle,
                mom=velocity.handle,
                lr=rate * (1 - MOMENTUM) * pace,
                rho=memory,
                momentum=MOMENTUM,
                epsilon=(0.03 / labelled) ** 2,  # A small part of one document's gradient.
                grad=tf.convert_to_tensor(gradient),
            )
        return loss

    def _first_weights(self, base_logits: Array) -> Weights:
        labels, terms = self.examples.names.rows.shape
        head = np.zeros((labels, self.start.shape[1]), np.float32)
        direct = csr_array((labels, terms), dtype=np.float32)
        return Weights(self.start, self.start, head, direct, base_logits, NAME_GAINS)

    def _load(self, weights: Weights, pairs: csr_array | None) -> None:
        direct = weights.direct[:, self.examples.terms]
        values = direct.T.toarray() if pairs is None else direct[pairs.tocoo().coords]
        for name, value in (vars(weights) | {"direct": values}).items():
            self.parameters[name].assign(value)
            for slot in self.slots[name]:
                slot.assign(np.zeros_like(value))

    def _weights(self, pairs: csr_array | None) -> Weights:
        weights = Weights(**{name: value.numpy() for name, value in self.parameters.items()})
        values, terms = weights.direct, self.examples.terms
        if pairs is None:
            pairs = csr_array(values.T)
            values = pairs.data
        direct = csr_array(
            (values, terms[pairs.indices], pairs.indptr), self.examples.names.rows.shape
        )
        return replace(weights, direct=direct)


def _cross_entropy(logits: tf.Tensor, targets: tf.Tensor, importance: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(importance * (tf.nn.softplus(logits) - targets * logits))
