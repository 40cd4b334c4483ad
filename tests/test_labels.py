"""No junk becomes a label, and copies of a document are settled or refused."""

import pyarrow as pa
import pytest

from ssokse import Annotator, DataError
from ssokse.corpus.label_checks import ExpectedLabels, label_problems
from ssokse.corpus.vectors import LABEL_LIST
from ssokse.layout import Layout
from transforms.io.cells import as_cell, csv_text
from transforms.io.claims import with_settled_labels
from transforms.io.label_names import read_label_names
from transforms.io.reading import read_batches
from transforms.io.sources import find_files, split
from transforms.survey import Standards, survey_here

from .helpers import NAMES, TICKETS, TRAIN, files_in, manifest, write_lines
from .test_layouts import lines


def problems(lists, **expected):
    table = pa.table({"labels": lists, "not_labels": pa.nulls(len(lists), LABEL_LIST)})
    return label_problems(table, ExpectedLabels(**expected), "row {}".format)


JUNK = [
    (["Billing", "billing"], "differ only.*'Billing' .row 0. and 'billing' .row 1."),
    (["card fee", "card  fee "], "differ only"),
    (["caf\u00e9", "cafe\u0301"], "differ only"),
    (["fee", "fee\u200b"], "differ only"),
    (["fee", "fee.", "'fee'"], "differ only"),
    (["1", "1.0", "01", "2"], "differ only"),
    (["a", "b", "a, b"], "lists of other labels: 'a, b' .row 2..*--label-separator ','"),
    (["a|b", "b|c", "c|a"], "lists of other labels"),
    (["<a>", "<b>", "<a> <b>"], "lists of other labels"),
    (["a", "['a', 'b']"], "look like lists"),
    (["a", '{"choices": ["a"]}'], "look like lists"),
    (["0 1 1", "1 0 0"], "0/1 vectors"),
    (["[ True False]", "[False False]"], "0/1 vectors"),
    (["WrappedArray(a)"], "look like lists"),
    (["011", "100"], "0/1 vectors"),
    (["a", "NA", "\\N", "-1", " "], "missing value.*--null-labels"),
]


@pytest.mark.parametrize(("labels", "phrase"), JUNK)
def test_junk_is_named_unless_it_is_declared(labels, phrase):
    lists = [[label] for label in labels]
    (problem,) = problems(lists)
    with pytest.raises(DataError, match=phrase):
        raise DataError(problem)
    assert problems(lists, listed=labels) == problems(lists, known=labels) == []


def test_two_bits_a_document_are_a_vector():
    assert "0/1 vectors" in problems([["0", "1"], ["0", "1"]])[0]
    assert problems([["0"], ["1"], ["0", "1"]]) == []


@pytest.mark.parametrize(
    "labels",
    [
        ["C", "C++", "C#", "TCP/IP", ".NET"],
        ["none", "other", "neutral"],
        ["sport", "sport/football", "sport/tennis", "art/film"],
        ["History", "History, Modern", "Art, Modern", "Washington", "Washington, D.C."],
        ["machine", "learning", "machine learning", "open source", "web design"],
        ["1", "10", "100", "1.5", "E11.9"],
        ["(other)", "Mercury (planet)"],
    ],
)
def test_ordinary_labels_pass(labels):
    assert problems([[label] for label in labels]) == []


def test_a_names_file_is_the_list_of_labels():
    (problem,) = problems([["card_arrival"], ["card_arival"]], listed=["card_arrival", "top_up"])
    assert "'card_arival' (row 1), nearest to 'card_arrival'" in problem
    assert problems([["new"]], known=["old"]) == []
    assert "'Old' (row 0) and 'old' (a known label)" in problems([["Old"]], known=["old"])[0]
    with pytest.raises(DataError, match=r"'old'.*ssokse relabel"):
        ExpectedLabels(listed=["new"], known=["old"])


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", '["a b", 7]'), ("a.txt", "\ufeffa b\r\n\r\n7 \r\n"), ("a.tsv", "a b\ta b\n7")],
)
def test_label_names_may_be_a_plain_list(saved, name, content):
    assert read_label_names(str(saved(name, content))) == {"a b": "a b", "7": "7"}


def test_every_command_that_reads_labels_checks_them(cli, model, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [*TRAIN, {"id": "x", "text": "a", "labels": ["App"]}])
    found = "'App' (", "a.jsonl, byte", "id 'x'"
    before, new = files_in(model), tmp_path / "new"
    assert cli("train", "--input", path, "--model", new).failed(3, *found)
    assert cli("tune", "--input", path, "--output", tmp_path / "a.toml").failed(3, *found)
    assert cli("update", "--input", path, "--model", model).failed(3, *found)
    assert cli("evaluate", "--input", path, "--model", model).failed(3, *found)
    assert cli("prepare", "--input", path, "--output", tmp_path / "prepared").code == 0
    assert cli("train", "--prepared", tmp_path / "prepared", "--model", new).failed(3, *found)
    assert all(each in cli("inspect", "--input", path).out for each in found)
    assert files_in(model) == before

    names = write_lines(tmp_path / "names.json", [[*NAMES, "App"]])
    report = cli("inspect", "--input", path, "--label-names", names, "--json").json
    assert report["corpus"]["problems"] == []
    names = write_lines(tmp_path / "names.json", [["App"]])
    outcome = cli("update", "--input", path, "--model", model, "--label-names", names)
    assert outcome.failed(3, "'billing'", "ssokse relabel")
    old = TICKETS.parent.parent / "tests/stored/format-1/prepared"
    outcome = cli("train", "--prepared", old, "--model", new, "--label-names", names)
    assert outcome.failed(3, "does not list")


def test_the_annotator_checks_labels_in_pythons_terms(annotator):
    with pytest.raises(DataError, match=r"'NA' \(y\[1\]\).* label_names") as error:
        Annotator().fit(["a", "b"], [["x"], ["NA"]])
    assert "--" not in str(error.value)
    with pytest.raises(DataError, match="nearest to 'billing'"):
        annotator.partial_fit(["a"], [["biling"]])


def learned(*paths, **fields):
    """The texts and labels that training would see, and the problems."""
    layout = Layout(**fields)
    pieces = split(find_files(map(str, paths), layout), layout)
    batches = [batch for piece in pieces for batch in read_batches(piece, layout, True)]
    order = {str(path): rank for rank, path in enumerate(paths)}
    findings = survey_here(lambda: batches, Standards(layout, 0, order, ExpectedLabels()))
    if findings.problems:
        return findings.problems
    tables = (with_settled_labels(batch.documents, findings.labelled) for batch in batches)
    rows = [row for table in tables for row in table.to_pylist()]
    seen = (
        (row["text"], row["labels"], *[row["not_labels"]][: row["not_labels"] is not None])
        for row in rows
    )
    return sorted(seen, key=str)


def test_a_copy_has_the_same_id_and_the_same_text(saved):
    labelled = saved("a.csv", "id,text,labels\n1,late,x\n2,lost,y\n")
    pool = saved("b.csv", "id,text\n1,late \n2,cracked\n3,lost\n")
    assert learned(labelled, pool) == [
        ("cracked", None),
        ("late", ["x"]),
        ("lost", None),
        ("lost", ["y"]),
    ]


@pytest.mark.parametrize("ids", ["1 1 2", "1 2 3", "  "], ids=["documents", "rows", "none"])
def test_a_row_for_each_label_is_merged_only_by_flag(saved, ids):
    rows = zip(ids.split(" "), ["late", "late", "lost"], "xyx", strict=True)
    path = saved("a.csv", csv_text([["id", "text", "labels"], *rows]))
    (problem,) = learned(path)
    assert all(each in problem for each in ("row 2", "row 3", "--conflicts merge"))
    assert learned(path, conflicts="merge") == [("late", ["x", "y"]), ("lost", ["x"])]
    assert learned(path, conflicts="keep") == [("late", ["x"]), ("late", ["y"]), ("lost", ["x"])]


def test_a_few_texts_under_two_labels_show_the_layout_only_if_their_rows_are_adjacent(saved):
    rows = [[f"parcel {n}", "x"] for n in range(200)]
    second = [["parcel 3", "y"], ["parcel 90", "y"]]
    together = saved("a.csv", csv_text([["text", "labels"], *sorted(rows + second)]))
    assert "--conflicts merge" in learned(together)[0]
    assert len(learned(saved("b.csv", csv_text([["text", "labels"], *rows, *second])))) == 202


def test_later_inputs_win_by_flag_and_a_partial_one_amends(saved):
    first = saved("z.csv", "id,text,labels\n1,late,x\n2,lost,x;y\n")
    second = saved("a.csv", "id,text,labels,not_labels\n1,late!,y,\n2,lost,z,x\n")
    assert "--conflicts last" in learned(first, second)[0]
    assert learned(first, second, conflicts="last") == [("late!", ["y"]), ("lost", ["y", "z"])]
    assert learned(second, first, conflicts="last") == [("late", ["x"]), ("lost", ["x", "y"])]


def sheet(*rows):
    cells = ([f"id({key})", key, "", labels, as_cell(text[:32_000])] for key, labels, text in rows)
    return csv_text([["ssokse_key", "id", "suggested", "labels", "text"], *cells])


def test_a_sheets_answer_wins_and_the_corpus_keeps_its_text(saved):
    texts = ["long " * 9000 + "end", "=late parcel", "配達が遅い", "same id, other export", "=1+1"]
    corpus = [{"id": n, "text": text, "labels": ["old"]} for n, text in enumerate(texts)]
    del corpus[0]["labels"]
    answers = sheet(
        (0, "a", texts[0]),
        (1, "[]", texts[1]),
        (2, "b", "?????"),
        (3, "c", "-nothing like it"),
        (4, "d", "#NAME?"),
    )
    paths = saved("sheet.csv", answers), saved("corpus.jsonl", lines(*corpus))
    expected = [*zip(texts, [["a"], [], ["b"], ["old"], ["d"]], strict=True)]
    expected.append(("-nothing like it", ["c"]))
    assert learned(*paths, empty_labels="unlabelled") == sorted(expected, key=str)

    again = saved("again.csv", sheet((1, "e", texts[1])))
    assert "again.csv, row 2" in learned(*paths, again)[0]
    assert (texts[1], ["e"]) in learned(*paths, again, conflicts="last")


def test_a_pipeline_settles_a_sheet_as_inspect_does(cli, saved, tmp_path):
    corpus = saved("a.csv", "id,text,labels\n1,parcel late,x\n2,card fee,\n3,app crash,\n")
    answers = saved("sheet.csv", sheet((1, "y", "parcel late"), (2, "y", "card fee")))
    inputs = "--json", "--input", corpus, answers
    counts = cli("prepare", *inputs, "--output", tmp_path / "out").json["counts"]
    assert (counts["documents"], counts["labelled"], counts["skipped"]) == (3, 2, 2)
    assert cli("inspect", *inputs).json["corpus"]["label_counts"] == {"y": 2}


def test_ticks_check_every_label_or_only_those_that_they_name(saved):
    path = saved("a.csv", "text,x,y\na,1,0\nb,1,\n")
    assert learned(path, label_columns=("x", "y")) == [("a", ["x"]), ("b", ["x"], [])]
    path = saved("b.csv", "text,x,y\na,x,\nb,,x\nc,,\n")  # No zeros, so a blank is the no.
    assert learned(path, label_columns=("x", "y")) == [("a", ["x"]), ("b", ["y"]), ("c", None)]


def test_a_field_that_no_record_has_is_an_error(saved):
    pool = saved("a.jsonl", lines({"text": "a"}))
    with pytest.raises(DataError, match="no record has the field 'tags', which --label-field"):
        learned(pool, label_field="tags")
    for other in lines({"text": "b", "tags": None}), lines({"text": "b", "tags": "x"}):
        assert len(learned(pool, saved("b.jsonl", other), label_field="tags")) == 2
    assert len(learned(pool, saved("c.csv", sheet((1, "x", "c"))), label_field="tags")) == 2


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_our_own_output_is_no_source_of_labels_unless_trusted(cli, annotate, output, kind):
    flags = "--output-format", kind, "--keep-field", "text", "--top-k", 1, "--tag-unfamiliar"
    assert annotate(TICKETS / "new.jsonl", *flags).code == 0
    shard = output / manifest(output)["annotations"][0]
    outcome = cli("train", "--input", shard, "--model", output.parent / "m")
    assert outcome.failed(3, "own guesses", "--trust-annotations")
    documents = learned(shard, trust_annotations=True)
    assert len(documents) == 24
    assert {label for _, labels in documents for label in labels} <= set(NAMES)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_nor_is_our_flat_table(cli, saved, name):
    row = {"id": "1", "status": "ok", "label": "x", "score": 0.9, "text": "a"}
    path = saved(name, lines(row) if name == "a.jsonl" else csv_text([row, row.values()]))
    outcome = cli("inspect", "--input", path, "--label-field", "label")
    assert "own guesses" in outcome.out + outcome.err


def test_inspect_points_out_markup(cli, saved):
    path = saved("a.jsonl", lines({"text": "<p>a</p>"}, {"text": "a < b"}))
    assert "HTML in 1 text. Its markup" in cli("inspect", "--input", path).out
