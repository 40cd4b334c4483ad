"""The two losses of SS-OKSE, in TensorFlow. `ssokse.model.forward` has the symbols."""

import tensorflow as tf

from ssokse.model.decisions import LabelMode
from ssokse.model.forward import Backend, Weights, decode, encode
from ssokse.native.arrays import TINY

TENSORFLOW = Backend(
    dots=lambda rows, others: tf.matmul(rows, others, transpose_b=True),
    lengths=lambda rows: tf.sqrt(tf.reduce_sum(rows * rows, 1, keepdims=True) + TINY),
)


def reconstruction_loss(weights: Weights, kk: tf.Tensor, gram: tf.Tensor | None) -> tf.Tensor:
    """The mean over all documents of ‖Φ(x) − Φ(B) z‖² = K(x,x) − 2 k·z + z K(B,B) z.

    `kk` is the mean of k kᵀ, and each name below is likewise the mean of an outer product. `gram`
    is K(B,B), or None if whitening has made that the identity. K(x,x) is always one.
    """
    kh = encode(kk, weights.encoder)
    hh = encode(tf.transpose(kh), weights.encoder)
    hz = decode(hh, weights.decoder, TENSORFLOW)
    gram_decoder = weights.decoder if gram is None else gram @ weights.decoder
    k_dot_z = tf.reduce_sum(kh * weights.decoder)
    z_gram_z = tf.reduce_sum(tf.transpose(hz) * gram_decoder)
    return 1 - 2 * k_dot_z + z_gram_z


def label_loss(
    logits: tf.Tensor, y: tf.Tensor, importance: tf.Tensor, mode: LabelMode
) -> tf.Tensor:
    """The mean over documents of the cross-entropy of their labels."""
    if not mode.single:
        entropies = tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=logits)
        return tf.reduce_mean(tf.reduce_sum(importance * entropies, 1))
    # A label counts in the softmax's sum by its importance: not at all if it was unchecked.
    classes = tf.pad(
        logits + tf.math.log(importance), [[0, 0], [0, 1]], constant_values=mode.logit_of_none
    )
    return tf.reduce_mean(tf.reduce_logsumexp(classes, 1) - tf.reduce_sum(y * logits, 1))
