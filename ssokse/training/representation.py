"""Decide how documents are represented: which kinds of term, and in which semantic space."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ssokse.corpus.corpus import Corpus
from ssokse.corpus.spellings import common_pairs, common_small_words, common_subwords
from ssokse.model.forward import Names
from ssokse.model.labels import LabelSet
from ssokse.model.space import Space
from ssokse.model.weighting import inverse_frequency
from ssokse.native.arrays import Array
from ssokse.native.sparse import padded
from ssokse.progress import counted, log
from ssokse.settings import Addition, Settings
from ssokse.teacher.lesson import ask
from ssokse.teacher.teacher import Teacher
from ssokse.text.language_check import TEXTS, language_warning
from ssokse.text.terms import kinds_of
from ssokse.training.names import fit_names, with_teacher
from ssokse.training.space import fit_space, rare_weight, widen
from ssokse.training.taught_space import teach

# The share of the held-out loss that more terms must save. They slow down every annotation.
GAIN = 0.005
LONG_PAIRS_GAIN = 0.03  # The pairs of long texts double its time.
SHORT_TEXT = 25  # Distinct stems, on average: a sentence or two.
SMALL_WORD_WEIGHT = 0.8  # Of its rarity. Chosen on held-out training documents.
PIECE_WEIGHT = 0.7  # Of a rare stem's, so that a word of two pieces counts as one rare word.


class Representation(NamedTuple):
    corpus: Corpus  # Counted over every term that was kept.
    space: Space
    names: Names


Candidates = Callable[[Corpus], dict[str, int]]  # Terms, and how many sampled texts hold each.
# Gives the held-out loss of a first fit, or None if no document can be held out.
Judge = Callable[[Representation], float | None]


def represent(
    corpus: Corpus, labels: LabelSet, settings: Settings, teacher: Teacher | None, judge: Judge
) -> Representation:
    if corpus.has_texts and (
        warning := language_warning(corpus.sample_texts()[:TEXTS].to_pylist(), settings.language)
    ):
        log.warning("Warning: %s", warning)
    lesson = corpus.lesson
    if teacher and not (lesson and lesson.teacher == teacher.checkpoint.digest):
        lesson = ask(teacher, corpus, settings)

    log.info("Learning the semantic space from %s", counted(corpus.documents, "document"))
    space = fit_space(corpus, settings)
    best = Representation(corpus, space, fit_names(labels, corpus, space, settings))
    for candidates, gain in _further_terms(corpus, settings).items():
        if (loss := judge(best)) is None or not (found := candidates(corpus)):
            continue
        trial = _with_terms(best, found, _rarity(found, corpus))
        if (judge(trial) or loss) < loss * (1 - gain):
            best = trial
    if not (teacher and lesson):
        return best

    # In a short text, "why" or "before" may be the point, and a teacher shows what they mean.
    if _is_short(corpus) and settings.uses(Addition.PAIRS):
        found = common_small_words(corpus)
        best = _with_terms(best, found, SMALL_WORD_WEIGHT * _rarity(found, corpus))
    weights = np.full(len(lesson.pieces), PIECE_WEIGHT * rare_weight(space), np.float32)
    corpus, space, _ = _with_terms(best, dict.fromkeys(lesson.pieces, 0), weights)
    taught = teach(space, corpus, lesson, settings)
    names = fit_names(labels, corpus, taught.space, settings)
    if settings.uses(Addition.NAME_PRIOR):
        vectors = teacher.embed([labels.name_of(label).replace("_", " ") for label in labels])
        names = with_teacher(names, taught.place(vectors), corpus, taught.space, settings)
    return Representation(corpus, taught.space, names)


def _further_terms(corpus: Corpus, settings: Settings) -> dict[Candidates, float]:
    """The kinds of term to try beside the stems, and the gain that each must show."""
    # The intersection kernel would spread a document's histogram over them.
    if not (corpus.has_texts and len(corpus.labelled)) or settings.kernel == "intersection":
        return {}
    kinds: dict[Candidates, float] = {}
    if settings.uses(Addition.PAIRS):
        kinds[common_pairs] = GAIN if _is_short(corpus) else LONG_PAIRS_GAIN
    # English words have few forms and few compounds, so their stems leave little out.
    if settings.uses(Addition.SUBWORDS) and settings.language != "english":
        kinds[common_subwords] = GAIN
    return kinds


def _is_short(corpus: Corpus) -> bool:
    return bool(pc.mean(pc.list_value_length(corpus.sample["terms"])).as_py() < SHORT_TEXT)


def _rarity(documents: dict[str, int], corpus: Corpus) -> Array:
    return inverse_frequency(np.array(list(documents.values())), len(corpus.sample))


def _with_terms(known: Representation, documents: dict[str, int], weights: Array) -> Representation:
    corpus = known.corpus.with_terms(documents)
    rows = padded(known.names.rows, (known.names.rows.shape[0], len(corpus.vocabulary)))
    space = widen(known.space, weights, kinds_of(documents))
    return Representation(corpus, space, Names(rows, known.names.axes))
