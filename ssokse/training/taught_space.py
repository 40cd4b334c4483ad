"""Join what the teacher taught and the corpus's own axes into one semantic space."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from threadpoolctl import threadpool_limits

from ssokse.corpus.corpus import Corpus, Lesson, count_all
from ssokse.corpus.vectors import counts_of
from ssokse.model.features import TaughtFeatures
from ssokse.model.space import Space
from ssokse.native.arrays import TINY, Array, blocks, unit
from ssokse.native.tables import PackedTable
from ssokse.settings import Settings
from ssokse.text.terms import Kind
from ssokse.training.distillation import distil
from ssokse.training.moments import measure

# The length of a usual document's own code, where the teacher's part is one. Chosen on held-out
# training documents: news wants more, and a small corpus less.
OWN_SHARE = 0.8


class Taught(NamedTuple):
    space: Space
    mean: Array  # (width,): of the teacher's unit vectors,
    axes: Array  # (width, r): and where each of their directions lies among the codes.

    def place(self, vectors: Array) -> Array:
        """The teacher's vectors of other texts, as unit vectors among the codes."""
        return unit(unit(unit(vectors) - self.mean) @ self.axes)


def teach(space: Space, corpus: Corpus, lesson: Lesson, settings: Settings) -> Taught:
    """`space` and `corpus` have the lesson's pieces among their terms."""
    sample = space.rows(counts_of(corpus.sample, len(corpus.vocabulary)))
    spans = space.rows(count_all(corpus.counter(), lesson.spans)[0])
    asked = vstack([sample, spans], format="csr")[: len(lesson.text_vectors)]
    vectors = unit(lesson.text_vectors.astype(np.float32))
    mean = vectors[: sample.shape[0]].mean(0)

    with threadpool_limits(1):  # BLAS rounds differently with each number of threads.
        table = distil(asked, _word_vectors(space, lesson), unit(vectors - mean), settings.alpha)
        own = space.first_encoder(settings.seed) * space.shrinkage
        encode = space.features.fold(own)

        def both(rows: csr_array) -> Array:
            return np.hstack([encode(rows), rows @ table])

        # PCA of the two side by side, each first scaled to its share.
        centre, products, documents = measure(
            both, (sample[part] for part in blocks(sample.shape[0], 4096))
        )
        covariance, parts = products - np.outer(centre, centre), [space.rank, table.shape[1]]
        spreads = [part.sum() for part in np.split(covariance.diagonal(), parts[:1])]
        scales = np.repeat([OWN_SHARE, 1] / np.sqrt(np.abs(spreads) + TINY), parts)
        turn = np.linalg.eigh(scales * covariance * scales[:, None])[1][:, ::-1][:, : settings.rank]
        turn *= np.where(turn.sum(0) < 0, -1, 1)  # An eigenvector's sign is arbitrary.
        joint = (scales[:, None] * turn).astype(np.float32)
        assert space.features.basis is not None
        features = TaughtFeatures(
            kernel=space.features.kernel,
            basis=space.features.basis @ own @ joint[: space.rank],
            table=PackedTable.of(table @ joint[space.rank :]),
        )
    joined = replace(
        space,
        features=features,
        mean=(centre @ joint).astype(np.float32),
        moments=(joint.T @ products @ joint).astype(np.float32),
        documents=documents,
        shrinkage=np.ones(joint.shape[1], np.float32),
        normalised=True,
    )
    return Taught(joined, mean, turn[space.rank :].astype(np.float32))


def _word_vectors(space: Space, lesson: Lesson) -> Array:
    """(terms, width), such that a weighted row times them is the document's sum of words."""
    worded = np.concatenate(
        [np.flatnonzero(space.kinds == kind) for kind in (Kind.STEM, Kind.PIECE)]
    )
    vectors = np.zeros((len(space.kinds), lesson.word_vectors.shape[1]), np.float32)
    vectors[worded] = lesson.word_vectors
    # A vector's length already says how rare its word is in the language. The corpus gets half a
    # say: the square root of the weight that the row will bring.
    vectors /= np.sqrt(space.term_weights)[:, None]
    return vectors
