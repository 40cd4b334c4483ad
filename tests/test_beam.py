"""The transforms in a user's own pipeline."""

from datetime import date
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.ml.inference.base import RunInference
from apache_beam.testing.util import assert_that, equal_to

from beam_pipeline import Annotate, AnnotationHandler
from ssokse import UsageError

from .helpers import TEST, TICKETS, published

BAD = {"id": "bad", "text": 5}


def test_dicts_and_arrow_give_what_the_command_line_writes(annotate, output, model):
    annotate(TICKETS / "test.jsonl", "--all-scores")
    expected, table = published(output), pa.Table.from_pylist(TEST)

    def rows(batch):
        return batch.to_pylist(maps_as_pydicts="strict")

    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        dicts = (
            pipeline
            | "Dicts" >> beam.Create([*TEST, BAD, "a string"])
            | "A" >> Annotate(model, all_scores=True)
        )
        assert_that(dicts.annotations, equal_to(expected), "dicts")
        reasons = [
            {"record": BAD, "reason": "'text' must be text"},
            {"record": "a string", "reason": "the record has no 'id'"},
        ]
        assert_that(dicts.rejections, equal_to(reasons), "bad dicts")

        batches = [table[:10], *table[10:].to_batches(), pa.RecordBatch.from_pylist([BAD])]
        annotations, rejections = (
            pipeline | "Arrow" >> beam.Create(batches) | "B" >> Annotate(model, all_scores=True)
        )
        assert_that(annotations | beam.FlatMap(rows), equal_to(expected), "batches")
        assert_that(rejections, equal_to(reasons[:1]), "bad rows")


def test_the_handler_serves_run_inference(model, annotator):
    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        found = (
            pipeline
            | beam.Create([pa.RecordBatch.from_pylist(TEST)])
            | RunInference(AnnotationHandler(model))
            | beam.FlatMap(pa.RecordBatch.to_pylist)
            | beam.Map(lambda row: (row["id"], [each["label"] for each in row["labels"]]))
        )
        assert_that(found, equal_to([(r["id"], annotator.predict([r["text"]])[0]) for r in TEST]))


class Mail(NamedTuple):
    body: str


class Ticket(NamedTuple):
    id: int
    mail: Mail
    status: date


def test_rows_and_named_tuples_keep_their_fields_as_they_are(model, caplog):
    day = date(2020, 1, 2)
    tickets = [Ticket(1, Mail(5), day), Ticket(2, Mail("My parcel is late"), day)]
    fields = {"text_field": "mail.body", "keep_field": ["id", "status", "absent"], "top_k": 1}
    sources = {
        "tuples": tickets,
        "rows": [beam.Row(id=t.id, mail=beam.Row(body=t.mail.body), status=day) for t in tickets],
        "arrow": [pa.table({"id": [2], "mail": [tickets[1].mail._asdict()], "status": [day]})],
    }

    def seen(element):
        (row,) = [element] if isinstance(element, dict) else element.to_pylist()
        return row["id"], row["labels"][0]["label"], row["status"], row["my_status"], row["absent"]

    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        for name, elements in sources.items():
            annotations, rejections = (
                pipeline
                | name >> beam.Create(elements)
                | f"Annotate {name}" >> Annotate(model, keep_prefix="my_", **fields)
            )
            found = annotations | f"See {name}" >> beam.Map(seen)
            assert_that(found, equal_to([(2, "delivery", "ok", day, None)]), f"Check {name}")
            bad = rejections | f"Bad {name}" >> beam.Map(lambda x: (x["record"].id, x["reason"]))
            expected = [(1, "'mail.body' must be text") for _ in elements[:-1]]
            assert_that(bad, equal_to(expected), f"Check bad {name}")
    assert not [r.message for r in caplog.records if "hint" in r.message.lower()]
    with pytest.raises(UsageError, match=r"'status'.* keep_prefix"):
        Annotate(model, **fields)
