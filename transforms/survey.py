"""A first look at a corpus: how many records it has, and what its documents are labelled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.label_checks import ExpectedLabels, label_problems, refuse
from ssokse.errors import DataError
from ssokse.layout import Layout
from transforms.io import claims, copies
from transforms.io.reading import check_fields, read_batches
from transforms.io.records import Batch, Rejection
from transforms.io.sources import Piece
from transforms.read import ReadDocuments


@dataclass(frozen=True)
class Standards:
    """What a corpus is held to."""

    layout: Layout
    max_rejected: float
    order: Mapping[str, int]  # Each file's place among the inputs, if later ones win.
    labels: ExpectedLabels | None  # None: the labels are not checked, or not yet.


@dataclass(frozen=True)
class Survey:
    accepted: int = 0
    rejected: int = 0
    first_rejection: Rejection | None = None
    first_labelled_rejection: Rejection | None = None
    found: frozenset[str] = frozenset()  # As in `Batch`.
    claims: list[pa.Table] = field(default_factory=list)

    @classmethod
    def of(cls, batch: Batch) -> "Survey":
        documents, rejected = batch.documents, batch.rejected
        labelled = documents.filter(pc.is_valid(documents["labels"]))
        return cls(
            len(documents),
            len(rejected),
            min(rejected, default=None),
            min((each for each in rejected if each.labelled), default=None),
            batch.found,
            [claims.claims_of(labelled)] if len(labelled) else [],
        )

    @classmethod
    def merge(cls, surveys: Iterable["Survey"]) -> "Survey":
        parts = list(surveys)
        return cls(
            sum(part.accepted for part in parts),
            sum(part.rejected for part in parts),
            min(filter(None, (part.first_rejection for part in parts)), default=None),
            min(filter(None, (part.first_labelled_rejection for part in parts)), default=None),
            frozenset().union(*(part.found for part in parts)),
            [table for part in parts for table in part.claims],
        )

    def answered_ids(self) -> pa.Array:
        return pc.unique(claims.joined(map(claims.answers_in, self.claims))["id"])


@dataclass(frozen=True)
class Findings:
    """The end of a survey."""

    survey: Survey
    labelled: pa.Table  # A settled claim for each labelled document.
    problems: list[str]  # Each is a reason not to learn from the corpus.

    @classmethod
    def of(cls, survey: Survey, asked: Iterable[pa.Table], standards: Standards) -> "Findings":
        """`asked` has the corpus's records that share an id with a review sheet's answer."""
        layout, expected = standards.layout, standards.labels
        if survey.accepted:
            check_fields([survey.found], layout, labelled=True)
        claimed = claims.joined(survey.claims)
        labelled, conflict = copies.settle(
            expected.changes.read(claimed) if expected else claimed,
            claims.joined(asked),
            layout.conflicts,
            standards.order,
            {*expected.listed, *expected.known} if expected else (),
        )
        problems = [_too_many_rejected(survey, standards.max_rejected), conflict]
        if expected:
            problems += label_problems(labelled, expected, partial(claims.place_of, labelled))
        return cls(replace(survey, claims=[]), labelled, list(filter(None, problems)))

    def checked(self) -> "Findings":
        refuse(self.problems)
        return self


def survey_here(read: Callable[[], Iterable[Batch]], standards: Standards) -> Findings:
    """`SurveyCorpus` in this process, which leaves the caller to act on any problems."""
    survey = Survey.merge(map(Survey.of, read()))
    return Findings.of(survey, _asked_about(read, survey.answered_ids()), standards)


class SurveyCorpus(beam.PTransform):  # type: ignore[misc]
    """One `Findings` for these pieces. The job fails if they are not fit to learn from.

    A corpus that comes with review sheets is read twice, to find the documents that they answer.
    """

    def __init__(self, pieces: Sequence[Piece], standards: Standards) -> None:
        super().__init__()
        self.pieces, self.standards = pieces, standards

    def expand(self, pipeline: beam.pvalue.PBegin) -> beam.PCollection:
        layout = self.standards.layout
        survey = (
            pipeline
            | ReadDocuments(self.pieces, layout, labelled=True)
            | beam.Map(Survey.of)
            | beam.CombineGlobally(Survey.merge)
        )
        answered = beam.pvalue.AsSingleton(survey | beam.Map(Survey.answered_ids))
        asked = pipeline | beam.Create(self.pieces) | beam.FlatMap(_asked_in, layout, answered)
        settle = beam.Map(Findings.of, beam.pvalue.AsList(asked), self.standards)
        return survey | "Settle" >> settle | "Check" >> beam.Map(Findings.checked)


class SettleLabels(beam.PTransform):  # type: ignore[misc]
    """Batches to record batches, in which each labelled document stands once, as it was settled."""

    def __init__(self, labelled: beam.PCollection) -> None:
        """`labelled` holds the one table of that name in `Findings`."""
        super().__init__()
        self.labelled = labelled

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.Map(
            lambda batch, labelled: claims.with_settled_labels(batch.documents, labelled),
            beam.pvalue.AsSingleton(self.labelled),
        )


def check_rejected(rejected: int, read: int, limit: float, first: object) -> None:
    if rejected and rejected / read > limit:
        raise DataError(
            f"{rejected:,} of {read:,} records were rejected, more than --max-rejected {limit:g} "
            f"allows; the first is {first}"
        )


def _too_many_rejected(survey: Survey, limit: float) -> str | None:
    if survey.first_labelled_rejection:
        return f"a labelled record was rejected: {survey.first_labelled_rejection}"
    try:
        read = survey.accepted + survey.rejected
        check_rejected(survey.rejected, read, limit, survey.first_rejection)
    except DataError as error:
        return str(error)
    return None


def _asked_in(piece: Piece, layout: Layout, answered_ids: pa.Array) -> Iterator[pa.Table]:
    return _asked_about(partial(read_batches, piece, layout, labelled=True), answered_ids)


def _asked_about(read: Callable[[], Iterable[Batch]], answered_ids: pa.Array) -> Iterator[pa.Table]:
    if len(answered_ids):
        for batch in read():
            if len(asked := claims.asked_about(batch.documents, answered_ids)):
                yield asked
