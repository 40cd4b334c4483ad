"""What a teacher knows of single words: a vector for each stem, and for each of its own pieces.

A text's vector is roughly the sum of its words'. Each vector here is as long as its word counts
in that sum, so that rare words count for more.
"""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ssokse.native.arrays import Array, unit
from ssokse.teacher.teacher import Teacher
from ssokse.text.analyser import fold, is_unspaced
from ssokse.text.terms import PIECE, WORD_START, Pieces

MAX_PIECES = 50_000  # 19 MB of a model. A multilingual teacher has five times as many.
MAX_PIECES_OF_ANY_LANGUAGE = 150_000  # More gained nothing on four languages in two scripts.
MAX_STEMS = 20_000  # That the teacher reads. A rarer one is only the sum of its pieces.
WHOLE_PIECE = 5  # Characters. A shorter piece is often just a syllable, and counts for less.


def word_vectors(teacher: Teacher, words: Sequence[str], language: str) -> tuple[list[str], Array]:
    """The pieces that suit a corpus, and the vectors of its `words` and then of those pieces.

    The words come commonest first, and so do the pieces.
    """
    most = MAX_PIECES_OF_ANY_LANGUAGE if language == "none" else MAX_PIECES
    ids = _suitable(_inventory(teacher.checkpoint.tokeniser), words, most)
    pieces = Pieces(list(ids))
    shares = _shares(words, pieces)
    used = np.unique(shares.indices)

    # A piece as the teacher takes it in, and as it understands it alone: each errs in its own way.
    views = [teacher.embed_pieces(list(ids.values()))]
    if (inputs := teacher.checkpoint.input_embeddings()) is not None:
        views.append(inputs[list(ids.values())].astype(np.float32))
    vectors = unit(sum(unit(view - view[used].mean(0)) for view in views))  # type: ignore[arg-type]
    lengths = np.array([len(piece) - len(PIECE) for piece in ids])
    weights = np.square(pieces.costs) * np.sqrt(np.minimum(lengths / WHOLE_PIECE, 1))
    vectors *= (weights / weights.mean())[:, None]

    stems = shares @ vectors
    whole = unit(teacher.embed_words(words[:MAX_STEMS]))
    read = stems[:MAX_STEMS]
    read[:] = unit(unit(read) + unit(whole - whole.mean(0))) * np.linalg.norm(read, axis=1)[:, None]
    return list(ids), np.vstack([stems, vectors])


def _inventory(tokeniser: str) -> dict[str, int]:
    """The id of each piece that could be part of a word, spelt as a term, commonest first."""
    model = json.loads(tokeniser)["model"]
    if isinstance(model["vocab"], list):  # Unigram: pairs of a piece and its score.
        tokens = {token: number for number, (token, _) in enumerate(model["vocab"])}
    else:
        tokens = dict(sorted(model["vocab"].items(), key=lambda item: item[1]))
    inside = model.get("continuing_subword_prefix")
    ids: dict[str, int] = {}
    for token, number in tokens.items():
        if inside:  # WordPiece marks the pieces that do not start a word.
            starts, letters = not token.startswith(inside), token.removeprefix(inside)
        else:  # SentencePiece and byte-pair encoding mark those that do.
            starts, letters = token.startswith((WORD_START, "Ġ")), token.lstrip(WORD_START + "Ġ")
        letters = fold(letters)
        if letters and is_unspaced(letters):
            if len(letters) <= 2:  # Their terms are pairs of characters.
                ids.setdefault(PIECE + letters, number)
        elif any(map(str.isalnum, letters)) and not set(letters) & set("[< "):
            ids.setdefault(PIECE + WORD_START * starts + letters, number)
    return ids


def _suitable(ids: dict[str, int], words: Sequence[str], most: int) -> dict[str, int]:
    """The pieces whose runs of letters are likeliest in the corpus's words."""
    if len(ids) <= most:
        return ids
    padded = [WORD_START + word for word in words]
    seen = Counter(run for word in padded for size in (1, 2, 3) for run in _runs(word, size))
    unspaced = any(map(is_unspaced, words))

    def likelihood(piece: str) -> float:
        if is_unspaced(piece):  # Too many characters for a corpus to have shown them all.
            return np.inf if unspaced else 0
        runs = _runs(piece, min(len(piece), 3))
        return sum(min(seen[run], 3) for run in runs) / len(runs)

    scores = np.array([likelihood(piece.removeprefix(PIECE)) for piece in ids])
    best = np.argsort(-scores, kind="stable")[:most]
    items = list(ids.items())
    return dict(items[place] for place in np.sort(best[scores[best] > 0])) or dict(items[:most])


def _runs(letters: str, size: int) -> list[str]:
    return [letters[start : start + size] for start in range(len(letters) - size + 1)]


def _shares(words: Sequence[str], pieces: Pieces) -> csr_array:
    """(words, pieces): how often each word holds each piece."""
    cuts = [pieces.cut(word.lower(), is_unspaced(word)) for word in words]
    starts = np.cumsum([0, *map(len, cuts)])
    columns = np.array([number for cut in cuts for number in cut], np.int64)
    return csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(words), len(pieces))
    )
