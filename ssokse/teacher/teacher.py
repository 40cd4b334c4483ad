"""A teacher: texts and words in, vectors out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike, fspath

import numpy as np

from ssokse.errors import SsokseError, UsageError
from ssokse.native.arrays import Array, blocks
from ssokse.native.threads import in_parallel
from ssokse.progress import bar
from ssokse.teacher.checkpoint import Checkpoint, find_checkpoint
from ssokse.teacher.encoder import Encoder, Network
from ssokse.teacher.word_cache import Tokens, cached

MAX_TOKENS = 128  # Of a text. Both default teachers were trained on no more.
BATCH_TOKENS = 512  # More run no faster, and their activations leave the cache.
FEW_WORDS = 5000  # They take less time than a pipeline takes to start.
_LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")

# Gives the (texts, width) vectors of batches of token ids, in order.
RunBatches = Callable[[Network, list[Array]], Array]


class Teacher:
    def __init__(self, checkpoint: Checkpoint) -> None:
        import tokenizers

        self.checkpoint = checkpoint
        self.network = Network(checkpoint.graph(), checkpoint.pools_first_token)
        self._run: RunBatches = self._run_here
        self._encoder = Encoder(self.network)
        tokeniser = tokenizers.Tokenizer.from_str(checkpoint.tokeniser)
        tokeniser.padding, tokeniser.truncation = None, tokenizers.Truncation(MAX_TOKENS)
        self._tokeniser = tokeniser.compile()
        self.width = self._encoder(np.array(self.tokens(["a trial"]))).shape[1]
        self.work_a_token = checkpoint.config.get("num_hidden_layers", 12) * self.width**2

    @contextmanager
    def running_on(self, run: RunBatches) -> Iterator[None]:
        """Within the block, `run` does the work in place of this process's threads."""
        before, self._run = self._run, run
        try:
            yield
        finally:
            self._run = before

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return [list(encoding.ids) for encoding in self._tokeniser.encode_batch(list(texts))]

    def embed(self, texts: Sequence[str]) -> Array:
        """(texts, width)."""
        return self.embed_tokens(self.tokens(texts))

    def embed_words(self, words: Sequence[str]) -> Array:
        """The same, for texts short enough to come again in a later training."""
        return cached(self.checkpoint.digest, self.tokens(words), self._embed_new_words, self.width)

    def embed_pieces(self, ids: Sequence[int]) -> Array:
        """Each of these tokens as a text of its own."""
        frame = self.tokens([""])[0]  # The marks for the start and the end of a text.
        tokens = [[*frame[:1], token, *frame[1:]] for token in ids]
        return cached(self.checkpoint.digest, tokens, self._embed_new_words, self.width)

    def embed_tokens(self, tokens: Tokens) -> Array:
        """Texts of one length share a batch, so none is padded."""
        by_length = defaultdict[int, list[int]](list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        by_length.pop(0, None)
        groups = [
            rows[part]
            for length, rows in by_length.items()
            for part in blocks(len(rows), BATCH_TOKENS // length)
        ]
        vectors = np.zeros((len(tokens), self.width), np.float32)
        if groups:
            batches = [np.array([tokens[row] for row in rows], np.int32) for rows in groups]
            vectors[np.concatenate(groups)] = self._run(self.network, batches)
        return vectors

    def _embed_new_words(self, tokens: Tokens) -> Array:
        with self.running_on(self._run_here if len(tokens) < FEW_WORDS else self._run):
            return self.embed_tokens(tokens)

    def _run_here(self, network: Network, batches: list[Array]) -> Array:
        vectors = []
        with bar("Asking the teacher", total=sum(map(len, batches)), unit=" texts") as shown:
            for found in in_parallel(self._encoder, batches):
                vectors.append(found)
                shown.update(len(found))
        return np.vstack(vectors)


def open_teacher(name: str | PathLike[str] | None, language: str) -> Teacher | None:
    """Download a teacher if need be, and try it, so that a bad one fails before any work."""
    if name is None:
        return None
    if missing := [library for library in _LIBRARIES if not find_spec(library)]:
        raise UsageError(
            f"a teacher needs {', '.join(missing)}: run `pip install '.[teacher]'` in the checkout"
        )
    try:
        return Teacher(find_checkpoint(fspath(name), language))
    except SsokseError:
        raise
    except Exception as error:  # Each of its libraries has exceptions of its own.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UsageError(f"cannot use the teacher {name}: {cause}") from error
