"""The commands of docs/lifecycle.md, and the nightly script."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from ssokse import Annotator

from .helpers import ROOT, SSOKSE, TICKETS, TRAIN, labels, published, texts, write_lines
from .test_docs import blocks

QUICK = "--steps", "40", "--lambda3", "0.25", "--folds", "2"


@pytest.fixture(scope="module")
def weak():
    """A model that any candidate beats."""
    annotator = Annotator(steps=1, lambda3=1, folds=0, without=["name-prior"])
    return annotator.fit(texts(TRAIN), labels(TRAIN))


@pytest.fixture
def current(cli, weak, tmp_path, monkeypatch):
    """Moves to a copy of the example with a model, and tells which version is current."""
    monkeypatch.chdir(shutil.copytree(TICKETS, tmp_path / "job"))
    weak.save("model")

    def fingerprint():
        listed = cli("versions", "--json", "--model", "model").json["versions"]
        return next(version["fingerprint"] for version in listed if version["current"])

    return fingerprint


def test_the_page(cli, current, tmp_path):
    (tmp_path / "job" / "changes.json").write_text(blocks("docs/lifecycle.md", "json")[0])
    known, seen = {"PREVIOUS": current()}, []
    for line in re.findall("^ssokse .*", "".join(blocks("docs/lifecycle.md", "sh")), re.MULTILINE):
        _, name, *flags = shlex.split(re.sub("[A-Z]{8,}", lambda word: known[word[0]], line))
        result = cli(name, *flags, "--json", *(QUICK if name == "train" else ())).json
        if name == "train":
            known["CANDIDATE"] = result["fingerprint"]
        if name in ("train", "promote"):
            seen.append(current())
    assert known["CANDIDATE"] != known["PREVIOUS"]
    assert seen == [known["PREVIOUS"], known["CANDIDATE"], known["PREVIOUS"]]
    assert len(published(tmp_path / "job" / "tags")) == 24
    assert {each["label"] for each in result["labels"]} == {
        "account",
        "defect",
        "logistics",
        "payments",
    }


def test_the_nightly_script_rolls_back_on_drift(current, tmp_path):
    folder, before = tmp_path / "job", current()
    (folder / "labelled").mkdir()
    shutil.move("train.jsonl", "labelled")
    strays = [{"id": n, "text": f"parcel zebra{n} quasar marmalade"} for n in range(200)]
    write_lines(folder / "documents" / "today.jsonl", strays)
    done = subprocess.run(
        [ROOT / "deploy" / "schedulers" / "nightly.sh", folder, *QUICK],
        env=os.environ | {"SSOKSE": SSOKSE},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 4, done.stderr
    promoted, restored = re.findall(r"The current version of \S+ is (\w+)", done.stdout)
    assert promoted != before == restored == current()
    assert not (folder / "tags" / "manifest.json").exists()
