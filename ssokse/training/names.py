"""Label names as a prior: a document that resembles a name starts with a higher score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus.corpus import Corpus, count_all
from ssokse.corpus.vectors import counts_of
from ssokse.model.kernels import Kernel
from ssokse.model.weighting import weigh
from ssokse.native.arrays import Array, blocks, unit
from ssokse.native.sparse import with_values
from ssokse.settings import Settings
from ssokse.text.scan import TermCounter
from ssokse.training.space import Space

FEEDBACK = 2  # Weight of the documents that mention a name, against the name itself.


@dataclass(frozen=True)
class Names:
    rows: csr_array  # (labels, terms): each name as a weighted row
    axes: Array  # (labels, r): its direction in the semantic space


def fit_names(
    texts: Sequence[str], corpus: Corpus, space: Space, kernel: Kernel, settings: Settings
) -> Names:
    shape = len(texts), len(corpus.vocabulary)
    if not (corpus.analyser and settings.uses("name-prior")):
        axes = np.zeros((len(texts), len(space.shrinkage)), np.float32)
        return Names(csr_array(shape, dtype=np.float32), axes)
    counts, _ = count_all(TermCounter(corpus.analyser, corpus.vocabulary), pa.array(texts))
    rows = weigh(counts, space.term_weights)
    encode, centre = space.starting_codes(kernel, settings.seed)
    axes = unit(encode(rows) - encode(csr_array((1, shape[1]), dtype=np.float32)))

    # A name is a word or two; the documents that use those words say more about it.
    mentions = np.zeros_like(axes)
    for part in blocks(len(corpus.sample), 2048):
        sample = weigh(counts_of(corpus.sample[part], shape[1]), space.term_weights)
        cosines = csr_array(rows @ sample.T)
        mentions += with_values(cosines, cosines.data**2) @ unit(encode(sample) - centre)
    return Names(rows, unit(axes + FEEDBACK * unit(mentions)))
