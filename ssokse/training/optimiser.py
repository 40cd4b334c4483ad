"""Minimise the objective by RMSProp."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.special import logit

from ssokse.errors import DataError
from ssokse.model.forward import Forward, Weights, encode
from ssokse.model.history import Recipe
from ssokse.native.arrays import Array
from ssokse.progress import bar
from ssokse.settings import Addition, Settings
from ssokse.training.batches import Batch, minibatches, samples_labels
from ssokse.training.direct_path import Cells, DirectTerms
from ssokse.training.examples import Examples
from ssokse.training.label_mode import find_mode
from ssokse.training.objective import TENSORFLOW, label_loss, reconstruction_loss
from ssokse.training.priors import Priors

MOMENTUM = 0.8  # Averages about five steps: a fit may have only forty.
MEMORY = 0.98  # Of the mean squared gradient, which then spans about fifty steps.
WARM_UP = 4  # Steps before the full step size, while that mean is still rough.
SMALL_GRADIENT = 0.03  # Of one document's. RMSProp does not scale up what is smaller.

_VECTOR, _MATRIX = tf.TensorSpec([None]), tf.TensorSpec([None, None])
_INDICES, _PLACES = tf.TensorSpec([None], tf.int64), tf.TensorSpec([None, 2], tf.int64)
_BATCH = Batch(_MATRIX, _INDICES, _MATRIX, _MATRIX, _MATRIX, Cells(_PLACES, _VECTOR, _INDICES))


class Scalars(NamedTuple):
    """What changes between fits and steps without a new trace of the graph."""

    labelled: tf.Tensor
    lambda3: tf.Tensor
    base_logit: tf.Tensor
    pace: tf.Tensor = 0.0  # The share of the full step size.
    memory: tf.Tensor = 0.0


class Optimiser:
    """One traced graph, fitted many times: to each fold, then to every labelled document."""

    def __init__(self, examples: Examples, settings: Settings) -> None:
        self.examples, self.settings, space = examples, settings, examples.space
        self.mode = find_mode(examples, settings.label_mode)
        self.priors = Priors(space, settings)
        self.direct_terms = DirectTerms(examples, settings.uses(Addition.DIRECT_PATH))
        self._moments = tf.constant(space.moments)
        self._gram = None if space.whitened else tf.constant(space.features.kernel.gram())
        self._name_axes = tf.constant(examples.names.axes)
        self._weights, self._squares, self._velocities = (_variables() for _ in range(3))
        # Flat tensors into a concrete function: any other call costs as much as a small step.
        specs = tf.TensorSpec([len(Scalars._fields)]), *tf.nest.flatten(_BATCH)
        self._step = tf.function(self._descend, autograph=False).get_concrete_function(*specs)

    def objective(self, weights: Weights, batch: Batch, scalars: Scalars) -> tf.Tensor:
        """The paper's J, with the penalties shared among the labelled documents."""
        alpha, beta, logits = self.settings.alpha, self.settings.beta, self._logits(weights, batch)
        return (
            alpha / 2 * reconstruction_loss(weights, self._moments, self._gram)
            + beta * label_loss(logits, batch.targets, batch.importance, self.mode)
            + self.priors.penalty(weights, scalars.lambda3, scalars.base_logit) / scalars.labelled
        )

    def fit(self, rows: Array, recipe: Recipe, start: Weights | None = None) -> Weights:
        """Train on the labelled documents at `rows`, from scratch or onward from `start`."""
        direct = self.direct_terms.kind(self.direct_terms, rows)
        base_logits = logit(self.examples.targets.base_rates(rows))
        start = start or self.priors.first_weights(base_logits)
        self._load(start._replace(direct=direct.pack(start.direct)))
        batches = minibatches(self.examples, rows, direct, self.settings.seed)
        with bar("Fitting", total=recipe.steps, unit=" steps") as shown:
            for step, batch in enumerate(islice(batches, recipe.steps)):
                # The size falls to zero, so a fit ends at rest and not on its last batch's noise.
                pace = min((step + 1) / WARM_UP, 1 - step / recipe.steps)
                memory = min(step / (step + 1), MEMORY)  # It starts as a plain, unbiased mean.
                scalars = Scalars(len(rows), recipe.lambda3, base_logits.mean(), pace, memory)
                arrays = np.array(scalars, np.float32), *tf.nest.flatten(batch)
                if not np.isfinite(self._step(*map(tf.constant, arrays))):
                    raise DataError("training diverged; lower --learning-rate or --encoder-rate")
                shown.update()
        fitted = Weights(*(variable.numpy() for variable in self._weights))
        return fitted._replace(direct=direct.unpack(fitted.direct))

    def _logits(self, weights: Weights, batch: Batch) -> tf.Tensor:
        name_axes, sample = self._name_axes, None
        if samples_labels(self.examples):
            sample = batch.labels
            name_axes = tf.gather(name_axes, sample)
            head, bias = tf.gather(weights.head, sample), tf.gather(weights.bias, sample)
            weights = weights._replace(head=head, bias=bias)
        shape = tf.shape(batch.targets, tf.int64)
        if len(self.direct_terms.terms):
            direct = self.direct_terms.kind.product(batch.direct, weights.direct, sample, shape)
        else:
            direct = tf.zeros(shape)
        forward = Forward(self.examples.space, weights, name_axes, TENSORFLOW)
        embeddings = forward.embed(encode(batch.features, forward.encoder))
        return forward.logits(embeddings, forward.direct_path(direct, batch.name_cosines))

    def _descend(self, packed: tf.Tensor, *arrays: tf.Tensor) -> tf.Tensor:
        scalars, batch = Scalars(*tf.unstack(packed)), tf.nest.pack_sequence_as(_BATCH, arrays)
        weights = Weights(*map(tf.identity, self._weights))
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = self.objective(weights, batch, scalars)
        for name, gradient in tape.gradient(loss, weights)._asdict().items():
            codes = name in ("encoder", "decoder")
            rate = self.settings.encoder_rate if codes else self.settings.learning_rate
            tf.raw_ops.ResourceApplyRMSProp(
                var=getattr(self._weights, name).handle,
                ms=getattr(self._squares, name).handle,
                mom=getattr(self._velocities, name).handle,
                lr=rate * (1 - MOMENTUM) * scalars.pace,
                rho=scalars.memory,
                momentum=MOMENTUM,
                epsilon=(SMALL_GRADIENT / scalars.labelled) ** 2,
                grad=tf.convert_to_tensor(gradient),
            )
        return loss

    def _load(self, weights: Weights) -> None:
        for index, value in enumerate(weights):
            self._weights[index].assign(value)
            self._squares[index].assign(np.zeros_like(value))
            self._velocities[index].assign(np.zeros_like(value))


def _variables() -> Weights:
    """Of no fixed shape, since each fold prunes the direct path in its own way."""
    return Weights(*(tf.Variable(0.0, shape=tf.TensorShape(None)) for _ in Weights._fields))
