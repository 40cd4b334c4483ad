"""Place each label's name among the terms and in the semantic space."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ssokse.corpus.corpus import Corpus, count_all
from ssokse.corpus.vectors import counts_of
from ssokse.model.forward import Names
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.native.arrays import blocks, unit
from ssokse.native.sparse import with_values
from ssokse.settings import Addition, Settings
from ssokse.text.counter import TermCounter

FEEDBACK = 2  # Weight of the documents that mention a name, against the name itself.


def fit_names(labels: LabelSet, corpus: Corpus, space: Space, settings: Settings) -> Names:
    terms = len(corpus.vocabulary)
    if not (corpus.analyser and settings.uses(Addition.NAME_PRIOR)):
        axes = np.zeros((len(labels), space.rank), np.float32)
        return Names(csr_array((len(labels), terms), dtype=np.float32), axes)
    texts = pa.array([labels.name_of(label) for label in labels])
    rows = space.rows(count_all(TermCounter(corpus.analyser, corpus.vocabulary), texts)[0])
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
