"""Ask a teacher about a corpus: a sample of its documents, and its words."""

import numpy as np
import pyarrow as pa

from ssokse.corpus.corpus import Corpus, Lesson
from ssokse.corpus.spellings import commonest_words
from ssokse.errors import DataError
from ssokse.progress import counted, log
from ssokse.settings import Settings
from ssokse.teacher.teacher import Teacher
from ssokse.teacher.words import word_vectors

# Tokens times layers times the square of the width. For the English teacher it is 1.2 million
# tokens, about 9,000 abstracts, which two cores read in a minute or less.
WORK = 1_200_000 * 6 * 384**2
SPANS = 3  # Of each document of a small corpus. They show what its words mean apart.
FEW_TEXTS = 8000  # Past this many, spans add nothing.
SPAN_SHARES = 0.15, 0.6  # Of a document's words.


def ask(teacher: Teacher, corpus: Corpus, settings: Settings) -> Lesson:
    """The teacher reads the start of the corpus's seeded sample; by default, a minute's worth."""
    corpus.require_terms()
    if not corpus.has_texts:
        raise DataError("a teacher needs texts, which count vectors and old prepared folders lack")
    sampled, documents = corpus.sample_texts().to_pylist(), settings.teacher_documents
    spans = _spans(sampled, settings.seed)[: max(FEW_TEXTS - len(sampled), 0)]
    texts = (sampled + spans)[:documents]
    tokens = teacher.tokens(texts)
    if documents is None:
        work = np.cumsum([len(ids) for ids in tokens]) * teacher.work_a_token
        tokens = tokens[: max(int(np.searchsorted(work, WORK)), 1)]

    name = teacher.checkpoint.name
    log.info("Asking %s about %s", name.partition("@")[0], counted(len(tokens), "text"))
    pieces, vectors = word_vectors(teacher, commonest_words(corpus), settings.language)
    return Lesson(
        teacher=teacher.checkpoint.digest,
        spans=pa.array(texts[len(sampled) : len(tokens)], pa.large_string()),
        text_vectors=teacher.embed_tokens(tokens).astype(np.float16),
        pieces=pieces,
        word_vectors=vectors.astype(np.float16),
    )


def _spans(texts: list[str], seed: int) -> list[str]:
    random, spans = np.random.default_rng(seed), []
    for text in texts * SPANS if len(texts) < FEW_TEXTS else ():
        words = text.split()
        units, gap = (words, " ") if len(text) < 20 * len(words) else (list(text), "")  # Unspaced.
        size = max(int(len(units) * random.uniform(*SPAN_SHARES)), 2)
        start = random.integers(max(len(units) - size + 1, 1))
        spans.append(gap.join(units[start : start + size]))
    return spans
