"""A first look at a corpus: how many records it has, and which ids are labelled."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from ssokse.corpus.vectors import label_text
from ssokse.errors import DataError
from transforms.io.records import Batch, Rejection


@dataclass
class Survey:
    accepted: int = 0
    rejected: int = 0
    first_rejection: Rejection | None = None
    first_labelled_rejection: Rejection | None = None
    labelled: list[pa.Table] = field(default_factory=list)  # Of id, and what its labels say.

    @classmethod
    def of(cls, batch: Batch) -> "Survey":
        documents, rejected = batch.documents, batch.rejected
        survey = cls(len(documents), len(rejected), min(rejected, default=None))
        survey.first_labelled_rejection = min((r for r in rejected if r.labelled), default=None)
        if documents["labels"].null_count < len(documents):
            rows = documents.drop_columns("text").filter(pc.is_valid(documents["labels"]))
            survey.labelled.append(pa.table({"id": rows["id"], "said": label_text(rows)}))
        return survey

    @classmethod
    def merge(cls, surveys: Iterable["Survey"]) -> "Survey":
        parts = list(surveys)
        return cls(
            sum(part.accepted for part in parts),
            sum(part.rejected for part in parts),
            min(filter(None, (part.first_rejection for part in parts)), default=None),
            min(filter(None, (part.first_labelled_rejection for part in parts)), default=None),
            [table for part in parts for table in part.labelled],
        )

    def labelled_ids(self) -> pa.Array:
        ids = pa.chunked_array(
            [table["id"].combine_chunks() for table in self.labelled], pa.string()
        )
        return pc.unique(ids)

    def checked(self, max_rejected: float) -> "Survey":
        if self.first_labelled_rejection:
            raise DataError(f"a labelled record was rejected: {self.first_labelled_rejection}")
        check_rejected(
            self.rejected, self.accepted + self.rejected, max_rejected, self.first_rejection
        )
        if self.labelled:
            opinions = (
                pa.concat_tables(self.labelled)
                .group_by("id")
                .aggregate([("said", "count_distinct")])
            )
            torn = opinions.filter(pc.greater(opinions["said_count_distinct"], 1))["id"]
            if len(torn):
                raise DataError(
                    f"the id {pc.min(torn).as_py()!r} is labelled more than once, with conflicting "
                    f"labels ({len(torn)} in all); correct or remove one copy"
                )
        return self


def check_rejected(rejected: int, read: int, limit: float, first: object) -> None:
    if rejected and rejected / read > limit:
        raise DataError(
            f"{rejected:,} of {read:,} records were rejected, more than --max-rejected {limit:g} "
            f"allows; the first is {first}"
        )


class SurveyCorpus(beam.PTransform):  # type: ignore[misc]
    """Batches to one `Survey`. The job fails if the records are not fit to learn from."""

    def __init__(self, max_rejected: float) -> None:
        super().__init__()
        self.max_rejected = max_rejected

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        survey = batches | beam.Map(Survey.of) | beam.CombineGlobally(Survey.merge)
        return survey | beam.Map(Survey.checked, self.max_rejected)


class DropCopies(beam.PTransform):  # type: ignore[misc]
    """Batches to record batches, in which the labelled copy of an id wins over unlabelled ones."""

    def __init__(self, labelled_ids: beam.PCollection) -> None:
        super().__init__()
        self.labelled_ids = labelled_ids

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.Map(_without_copies, beam.pvalue.AsSingleton(self.labelled_ids))


def _without_copies(batch: Batch, labelled_ids: pa.Array) -> pa.RecordBatch:
    documents = batch.documents
    if not len(labelled_ids) or not documents["labels"].null_count:
        return documents
    copies = pc.and_(pc.is_null(documents["labels"]), pc.is_in(documents["id"], labelled_ids))
    return documents.filter(pc.invert(copies)) if copies.true_count else documents
