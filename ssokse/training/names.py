"""Place each label's name among the terms and in the semantic space."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import softmax

from ssokse.corpus.corpus import Corpus, count_all
from ssokse.corpus.vectors import counts_of
from ssokse.model.forward import Names
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.native.arrays import Array, blocks, unit
from ssokse.native.sparse import with_values
from ssokse.settings import Addition, Settings

FEEDBACK = 2  # Weight of the documents that mention a name, against the name itself.
MENTIONS = 0.5  # Weight of the above, against the teacher's reading of the name.
SHARPNESS = 15  # Logits for a cosine of one, when documents are shared out among the names.


def fit_names(labels: LabelSet, corpus: Corpus, space: Space, settings: Settings) -> Names:
    terms = len(corpus.vocabulary)
    if not (corpus.analyser and settings.uses(Addition.NAME_PRIOR)):
        axes = np.zeros((len(labels), space.rank), np.float32)
        return Names(csr_array((len(labels), terms), dtype=np.float32), axes)
    texts = pa.array([labels.name_of(label) for label in labels])
    rows = space.rows(count_all(corpus.counter(), texts)[0])
    encode, centre = space.starting_codes(settings.seed)
    axes = unit(encode(rows) - encode(csr_array((1, terms), dtype=np.float32)))

    # Pseudo-relevance feedback: a name is a word or two, and the documents that use those words
    # say more about it.
    mentions = np.zeros_like(axes)
    for part in blocks(len(corpus.sample), 2048):
        sample = space.rows(counts_of(corpus.sample[part], terms))
        cosines = csr_array(rows @ sample.T)
        mentions += with_values(cosines, cosines.data**2) @ unit(encode(sample) - centre)
    return Names(rows, unit(axes + FEEDBACK * unit(mentions)))


def with_teacher(
    names: Names, axes: Array, corpus: Corpus, space: Space, settings: Settings
) -> Names:
    """Move each name to where the teacher puts it, and then halfway to the documents near there.

    A name is not written as documents are, so those that it draws say better where it belongs.
    """
    sample = space.rows(counts_of(corpus.sample, len(corpus.vocabulary)))
    encode, centre = space.starting_codes(settings.seed)
    codes = unit(encode(sample) - centre)
    means = codes.mean(0) @ axes.T
    spreads = np.sqrt(
        np.einsum("ij,ij->i", axes @ np.atleast_2d(np.cov(codes.T, bias=True)), axes) + 1e-8
    )
    drawn = np.zeros_like(axes)
    for part in blocks(len(codes), 2_000_000 // len(axes)):
        cosines = codes[part] @ axes.T
        standing_out = np.maximum((cosines - means) / spreads, 0) ** 2
        drawn += (softmax(SHARPNESS * cosines, axis=1) * standing_out).T @ codes[part]
    return Names(names.rows, unit(axes + unit(drawn) + MENTIONS * names.axes))
