"""A model folder's versions, and the files of others that no command may harm."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ssokse import Annotator
from ssokse.errors import SsokseError
from ssokse.store import versions
from ssokse.store.writer import writing

from .helpers import TICKETS, files_in, manifest, write_lines

FORMAT_1 = Path(__file__).with_name("stored") / "format-1"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def save(annotator, folder):
    """Saves a variant of the example model, which the listing shows by its `documents`."""

    def run(number, **how):
        model = annotator.model_
        with writing(str(folder)) as writer:
            training = replace(model.training, documents=number)
            return writer.save(replace(model, training=training), **how)

    return run


@pytest.fixture
def states(cli, folder):
    def run():
        listed = cli("versions", "--model", folder, "--json").json["versions"]
        assert {each["fingerprint"] for each in listed} == {
            path.name for path in (folder / "versions").iterdir()
        }
        return {each["documents"]: each["state"] for each in listed}

    return run


def test_a_candidate_is_read_by_its_path_promoted_and_rolled_back(
    cli, save, states, folder, annotate, output
):
    first, second = save(1), save(2, promote=False)
    assert states() == {2: "candidate", 1: "current"}
    assert annotate(TICKETS / "new.jsonl", "--model", second.location).code == 0
    assert manifest(output)["model"] == {"path": str(folder), "fingerprint": second.fingerprint}
    assert Annotator.load(second.location).model_.training.documents == 2
    assert cli("promote", "--model", folder, "--version", second.fingerprint).code == 0
    assert states() == {2: "current", 1: "previous"}
    assert cli("promote", "--model", folder, "--version", first.fingerprint).code == 0
    assert Annotator.load(folder).model_.training.documents == 1
    assert cli("promote", "--model", folder, "--version", "beef").failed(3, first.fingerprint)
    with pytest.raises(ValueError, match="cannot change"):
        Annotator.load(folder).save(second.location)


def test_update_can_leave_a_candidate(cli, save, folder, tmp_path):
    first = save(1)
    new = write_lines(
        tmp_path / "a.jsonl", [{"id": 1, "text": "late parcel", "labels": ["delivery"]}]
    )
    result = cli("update", "--model", folder, "--input", new, "--no-promote", "--json").json
    newest, oldest = cli("versions", "--model", folder, "--json").json["versions"]
    assert (newest["path"], newest["origin"], newest["current"]) == (
        result["path"],
        "update",
        False,
    )
    assert (oldest["fingerprint"], oldest["current"]) == (first.fingerprint, True)
    assert 0.5 < oldest["held_out"]["average_precision"] <= 1
    assert oldest["date"] <= newest["date"]


def test_the_current_version_and_the_one_before_it_outlast_candidates(save, states):
    for number in range(4):
        save(number)
    assert list(states()) == [3, 2, 1]
    for number in range(4, 7):
        save(number, promote=False)
    assert states() == {6: "candidate", 3: "current", 2: "previous"}
    save(7, keep=4)
    save(8)
    assert list(states()) == [8, 7, 6, 3]
    save(9, keep=1)
    assert list(states()) == [9, 8]


def test_a_folder_of_candidates_has_no_current_version(save, annotate, folder):
    save(1, promote=False)
    assert annotate(TICKETS / "new.jsonl", "--model", folder).failed(3, "ssokse promote")


def test_a_pruned_version_is_not_called_damaged(save, annotate):
    pinned = save(0)
    for number in range(1, 4):
        save(number)
    with pytest.raises(SsokseError, match="has been pruned since this job began"):
        versions.load(pinned)
    assert annotate(TICKETS / "new.jsonl", "--model", pinned.location).failed(3, "pruned")


def test_a_damaged_version_is_listed_but_neither_promoted_nor_pruned(cli, save, folder):
    edited = save(0)
    save(1)
    Path(edited.path("model.json")).write_text("mine")
    assert "does not match its checksum" in cli("versions", "--model", folder).out
    assert cli("promote", "--model", folder, "--version", edited.fingerprint).failed(3, "damaged")
    for number in range(2, 5):
        save(number)
    assert Path(edited.path("model.json")).read_text() == "mine"


def test_a_folder_of_format_1_is_listed_and_can_be_gone_back_to(cli, save, folder):
    shutil.copytree(FORMAT_1 / "model", folder)
    (old,) = cli("versions", "--model", folder, "--json").json["versions"]
    save(1)
    assert cli("promote", "--model", folder, "--version", old["fingerprint"]).code == 0
    assert Annotator.load(folder).model_.training.documents == old["documents"]


@pytest.mark.parametrize(
    ("pointer", "code", "phrase"),
    [
        ({"sprint": 12}, 2, "not ssokse's"),
        ({"format": 1}, 2, "not ssokse's"),
        ({"format": 99}, 3, "upgrade"),
    ],
)
def test_training_leaves_a_foreign_or_newer_folder_alone(cli, folder, pointer, code, phrase):
    write_lines(folder / "current.json", [pointer])
    write_lines(folder / "_scratch" / "notes.json", [{}])
    before = files_in(folder)
    assert cli("train", "--input", TICKETS / "train.jsonl", "--model", folder).failed(code, phrase)
    assert files_in(folder) == before


def test_other_files_in_a_model_folder_stay(cli, save, folder):
    first = save(0)
    theirs = ["README", "_scratch/notes.json", f"versions/{first.fingerprint}/notes.json"]
    dead_run = f"_scratch/{'0' * 32}/totals.arrow"
    for name in [*theirs, dead_run]:
        write_lines(folder / name, [{}])
    for number in range(1, 4):
        save(number)
    empty = write_lines(folder.with_name("empty.jsonl"), [])
    assert cli("train", "--input", empty, "--model", folder).code == 3
    assert all((folder / name).exists() for name in theirs)
    assert not (folder / dead_run).exists()


@pytest.mark.parametrize("name", ["prepared.json", "transform_fn/saved_model.pb", "notes.txt"])
def test_prepare_leaves_a_foreign_folder_alone(cli, output, name):
    write_lines(output / name, [{"format": 1}])
    assert cli("prepare", "--input", TICKETS / "train.jsonl", "--output", output).failed(2, name)
    assert set(files_in(output)) == {name}


@pytest.fixture(params=["select", "evaluate"])
def write_file(request, cli, model):
    flags = {
        "select": ("--input", TICKETS / "new.jsonl", "--count", 3, "--output"),
        "evaluate": ("--input", TICKETS / "test.jsonl", "--report"),
    }[request.param]
    return lambda path: cli(request.param, "--model", model, *flags, path)


def test_a_sheet_or_report_is_replaced_only_while_it_is_unchanged(write_file, tmp_path):
    path = tmp_path / "result"
    path.touch()  # As `mktemp` leaves it.
    assert write_file(path).code == write_file(path).code == 0
    edited = path.read_bytes().replace(b"e", b"E", 1)
    path.write_bytes(edited)
    assert write_file(path).failed(2, "has been changed")
    assert path.read_bytes() == edited
    assert write_file(tmp_path).failed(2, "not a file")


def test_no_command_replaces_its_own_input(cli, model, tmp_path):
    path = shutil.copy(TICKETS / "test.jsonl", tmp_path)
    for command in ("evaluate", "--model", model, "--report"), ("tune", "--output"):
        assert cli(*command, path, "--input", path).failed(2, "is not ssokse's")
    assert Path(path).read_bytes() == (TICKETS / "test.jsonl").read_bytes()


def test_only_a_blank_sheet_of_format_1_is_replaced(cli, tmp_path):
    def select(data):
        path = tmp_path / f"{len(data)}.csv"
        path.write_bytes(data)
        return cli("select", "--input", TICKETS / "new.jsonl", "--count", 3, "--output", path).code

    blank = (FORMAT_1 / "blank-sheet.csv").read_bytes()
    assert select(blank) == 0
    assert select(blank.replace(b'"",""', b'"app",""', 1)) == 2
    assert select((FORMAT_1 / "filled-sheet.csv").read_bytes()) == 2
