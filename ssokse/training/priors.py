"""Where the weights start, and the penalties that hold them near what is known without labels."""

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from ssokse.model.features import TaughtFeatures
from ssokse.model.forward import Weights
from ssokse.model.space import Space
from ssokse.native.arrays import Array
from ssokse.settings import Addition, Settings

# Logits for a cosine of one with a label's name, among codes and among terms. They are from the
# prototype and from held-out training documents, and training moves them.
NAME_GAINS = np.array([3.0, 6.0], np.float32)
TAUGHT_NAME_GAINS = np.array([9.0, 5.0], np.float32)
GAIN_PENALTY = 1.0


class Priors:
    def __init__(self, space: Space, settings: Settings) -> None:
        self.space, self.settings = space, settings
        self.encoder = space.first_encoder(settings.seed)
        self.gains = TAUGHT_NAME_GAINS if isinstance(space.features, TaughtFeatures) else NAME_GAINS

    def first_weights(self, base_logits: Array) -> Weights:
        labels, terms = len(base_logits), len(self.space.term_weights)
        return Weights(
            encoder=self.encoder,
            decoder=self.encoder,
            head=np.zeros((labels, self.space.rank), np.float32),
            direct=csr_array((labels, terms), dtype=np.float32),
            bias=base_logits,
            gains=self.gains,
        )

    def penalty(self, weights: Weights, lambda3: tf.Tensor, base_logit: tf.Tensor) -> tf.Tensor:
        """`base_logit` is that of the average label."""
        settings, half_square = self.settings, tf.nn.l2_loss
        # The paper pulls toward zero. Where the start is kernel PCA, that is the better guess.
        anchor = self.encoder if self.space.whitened else 0.0
        penalty = (
            settings.lambda1 * half_square(weights.encoder - anchor)
            + settings.lambda2 * half_square(weights.decoder - anchor)
            + lambda3 * (half_square(weights.head) + half_square(weights.direct))
            + GAIN_PENALTY * half_square(weights.gains - self.gains)
        )
        if settings.uses(Addition.BIAS_PRIOR):
            penalty += half_square(weights.bias - base_logit)
        return penalty
