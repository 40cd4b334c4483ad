"""Where the weights start, and the penalties that hold them near what is known without labels."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_array

from ssokse.model.features import TaughtFeatures
from ssokse.model.forward import Weights
from ssokse.model.space import Space
from ssokse.native.arrays import Array
from ssokse.settings import Addition, Settings


class NamePrior(NamedTuple):
    gains: tuple[float, float]  # Logits for a cosine of one with a name: among codes, among terms.
    penalty: float  # On moving them.


# From the prototype, and then from held-out training documents.
UNTAUGHT = NamePrior((3, 6), penalty=1)
# A teacher reads a good name better and a cryptic one no better, so labels get more say.
TAUGHT = NamePrior((8, 6), penalty=0.2)
TAUGHT_WITHOUT_LABELS = NamePrior((9, 4), penalty=0)  # Only labels can tell a name's telling words.


class Priors:
    def __init__(self, space: Space, settings: Settings, labelled: bool = True) -> None:
        self.space, self.settings = space, settings
        self.encoder = space.first_encoder(settings.seed)
        self.names = UNTAUGHT
        if isinstance(space.features, TaughtFeatures):
            self.names = TAUGHT if labelled else TAUGHT_WITHOUT_LABELS
        self.gains = np.array(self.names.gains, np.float32)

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
            + self.names.penalty * half_square(weights.gains - self.gains)
        )
        if settings.uses(Addition.BIAS_PRIOR):
            penalty += half_square(weights.bias - base_logit)
        return penalty
