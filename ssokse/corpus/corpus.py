"""A prepared corpus: what training reads, whether Beam or memory made it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from ssokse.corpus import vectors
from ssokse.corpus.vocabulary import TOTALS, cut_vocabulary, extend_vocabulary, totals_of
from ssokse.errors import DataError
from ssokse.native.arrays import Array, blocks
from ssokse.native.sparse import stack
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.text.counter import TermCollector, TermCounter

NO_LABELS = (
    "no document is labelled; check --label-field, pass --label-columns if each label has a "
    "column, or start from --label-names or `ssokse select`"
)


@dataclass(frozen=True)
class Lesson:
    """What a teacher said about a corpus."""

    teacher: str  # Its digest.
    spans: pa.Array  # Parts of the sampled texts, if those were few.
    text_vectors: Array  # Of the first sampled texts, and if they ran out, of the spans.
    pieces: list[str]
    word_vectors: Array  # Of the corpus's stems, and then of the pieces.


@dataclass(frozen=True)
class Corpus:
    analyser: Analyser | None  # None: the documents came as ready-made count vectors.
    terms: pa.Table  # The vocabulary's totals, in column order.
    documents: int
    sample: pa.Table
    labelled: pa.Table
    unlabelled: Callable[[], Iterator[pa.Table]]  # One bucket at a time, so memory stays flat.
    lesson: Lesson | None = None

    @cached_property
    def vocabulary(self) -> list[str]:
        return list(self.terms["term"].to_pylist())

    @property
    def frequencies(self) -> Array:
        return np.asarray(self.terms["documents"])

    @property
    def has_texts(self) -> bool:
        return self.analyser is not None and not self.sample["text"].null_count

    def require_terms(self) -> None:
        if not len(self.sample):  # Only a document with a term is sampled.
            raise DataError("no document holds a usable term; check --language and --min-df")

    def sample_texts(self) -> pa.Array:
        """The start of each, labelled or not."""
        return pc.utf8_slice_codeunits(self.sample["text"], 0, vectors.EXCERPT).combine_chunks()

    def plain_analyser(self) -> Analyser:
        """For the texts that a corpus keeps, which have lost any markup, and for labels' names."""
        assert self.analyser
        return replace(self.analyser, html=False)

    def counter(self) -> TermCounter:
        return TermCounter(self.plain_analyser(), self.vocabulary)

    def with_terms(self, documents: Mapping[str, int]) -> "Corpus":
        """With further terms and their frequencies, counted in the texts that it keeps."""
        added = pa.table(
            [list(documents), list(documents.values()), list(documents)], schema=TOTALS
        )
        wider = replace(self, terms=pa.concat_tables([self.terms, added]))
        counter, width = wider.counter(), len(self.vocabulary)

        def recounted(table: pa.Table, texts: pa.Array) -> pa.Table:
            found = [vectors.counts_of(table, width), count_all(counter, texts)[0][:, width:]]
            return vectors.with_counts(table, hstack(found, format="csr"))

        return replace(
            wider,
            sample=recounted(self.sample, self.sample_texts()),
            labelled=recounted(self.labelled, self.labelled["text"].combine_chunks()),
        )

    def counts(self) -> Iterator[csr_array]:
        """Every document that has a term, a block at a time, always in one order."""
        for tables in [self.labelled], self.unlabelled():
            for table in map(vectors.with_terms, tables):
                for block in blocks(len(table), 4096):
                    yield vectors.counts_of(table[block], len(self.vocabulary))


def count_all(counter: TermCounter | TermCollector, texts: pa.Array) -> tuple[csr_array, Array]:
    """`counter.count` in blocks, whose scratch space stays small."""
    parts = [counter.count(texts[block]) for block in blocks(max(len(texts), 1), 2048)]
    width = parts[-1][0].shape[1]
    return stack([counts for counts, _ in parts], width), np.concatenate([n for _, n in parts])


def from_memory(
    documents: pa.Array | csr_array,
    labels: tuple[pa.Array, pa.Array],
    settings: Settings,
    analyser: Analyser | None,
    known: Sequence[str] = (),
) -> Corpus:
    """Prepare texts, or count vectors if there is no analyser. `known` terms keep their place."""
    if analyser:
        counter = TermCollector(analyser)
        counts, _ = count_all(counter, documents)
        totals = totals_of(counter, np.bincount(counts.indices, minlength=counts.shape[1]))
        cut = cut_vocabulary(totals, settings.least_frequency(len(documents)), settings.max_terms)
        terms = extend_vocabulary(known, cut, settings.max_terms)
        counts, unknown = count_all(TermCounter(analyser, terms["term"].to_pylist()), documents)
        texts = documents
    else:
        counts, unknown, texts = documents, np.zeros(documents.shape[0], np.int32), None
        columns = [str(column) for column in range(counts.shape[1])]
        frequencies = np.bincount(counts.indices, minlength=len(columns))
        terms = pa.table([columns, frequencies, columns], schema=TOTALS)
    table = vectors.vectors(counts, unknown, *labels, texts, settings.seed, analyser)
    count = vectors.bucket_count(labels[0].null_count)
    labelled, *rest = (
        vectors.in_order([part]) for part in vectors.buckets(table, count, range(count))
    )
    sample = vectors.sample([table])
    return Corpus(analyser, terms, len(table), sample, labelled, rest.__iter__)
