"""Whatever happens to a run, the next one ends with each document exactly once."""

import errno
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from ssokse import Annotator
from ssokse.store.files import LocalFiles
from transforms.io.storage import Storage
from transforms.publish import Publication

from .helpers import (
    SSOKSE,
    TEST,
    assert_tidy,
    by_id,
    documents,
    files_in,
    labels,
    manifest,
    published,
    texts,
    write_lines,
)


@pytest.fixture
def archive(tmp_path):
    for name in "abc":
        write_lines(tmp_path / "in" / f"{name}.jsonl", documents(20, name))
    return tmp_path / "in"


@pytest.fixture
def full_run(cli, model, tmp_path):
    def run(*rest):
        assert (
            cli("annotate", "--model", model, "--output", tmp_path / "full", "--input", *rest).code
            == 0
        )
        return by_id(published(tmp_path / "full"))

    return run


def test_a_smaller_rerun_leaves_none_of_the_old_shards(annotate, archive, output):
    annotate(archive)
    annotate(archive / "a.jsonl", archive / "a.*")
    assert len(published(output)) == 20
    assert_tidy(output)


def test_shards_of_a_deleted_manifest_are_cleared(annotate, archive, output):
    annotate(archive)
    annotate(archive)
    (output / "manifest.json").unlink()
    annotate(archive)
    assert_tidy(output)


def test_a_file_that_changes_under_the_run_fails_it(annotate, archive, output, monkeypatch):
    real = Storage.finish

    def replacing(*arguments):
        write_lines(archive / "a.jsonl", documents(30, "new"))
        real(*arguments)

    monkeypatch.setattr(Storage, "finish", replacing)
    assert annotate(archive / "a.jsonl", "--shard-megabytes", 0.002).failed(3, "changed while")
    assert not (output / "manifest.json").exists()


def test_an_output_inside_the_input_is_not_read(cli, model, archive):
    for _ in range(2):
        result = cli(
            "annotate", "--model", model, "--input", archive, "--output", archive / "out", "--json"
        )
        assert result.json["counts"]["read"] == 60


@pytest.mark.parametrize("name", ["notes.txt", "annotations/mine.jsonl", "manifest.json"])
def test_someone_elses_folder_is_refused_untouched(annotate, archive, output, name):
    write_lines(output / name, [{}])
    assert annotate(archive).failed(2, name)
    assert set(files_in(output)) == {name}


def test_a_second_run_on_one_output_is_refused(annotate, archive, output):
    with LocalFiles().lock(str(output)):
        assert annotate(archive).failed(5, "another run")
    assert annotate(archive).code == 0


def test_a_full_disk_at_any_write_leaves_the_old_result_or_the_new(
    annotate, archive, output, full_run, monkeypatch
):
    (archive / "c.jsonl").unlink()
    results = {k: full_run(archive, "--top-k", k) for k in (1, 2)}
    calls = failing_call = 0

    def failing(real):
        def call(*arguments):
            nonlocal calls
            calls += 1
            if calls == failing_call:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments)

        return call

    for name in "create", "finish", "write", "delete":
        monkeypatch.setattr(Storage, name, failing(getattr(Storage, name)))
    monkeypatch.setattr(os, "rename", failing(os.rename))
    annotate(archive, "--top-k", 1)
    for attempt in range(1, calls + 1):
        calls, failing_call, k = 0, attempt, 1 + attempt % 2
        assert annotate(archive, "--top-k", k).failed(1, "No space left")
        assert by_id(published(output)) in results.values()
        assert annotate(archive, "--top-k", k).code == 0
        assert by_id(published(output)) == results[k]
        assert_tidy(output)
    assert attempt >= 10


def test_retried_bundles_double_nothing(annotate, archive, output, full_run):
    assert annotate(archive, "--direct_runner_bundle_repeat", 2).code == 0
    assert by_id(published(output)) == full_run(archive)
    assert_tidy(output)


def test_a_shard_that_vanishes_is_not_published(annotate, archive, output, monkeypatch):
    real = Publication.publish

    def after_a_loss(self, receipts):
        next(output.glob("_work/*.jsonl")).unlink()
        real(self, receipts)

    with monkeypatch.context() as patch:
        patch.setattr(Publication, "publish", after_a_loss)
        assert annotate(archive).failed(1, "has gone")
    assert not (output / "manifest.json").exists()
    assert annotate(archive).json["counters"]["Score/annotated"] == 20
    assert len(published(output)) == 60


@pytest.mark.parametrize("victim", ["driver", "worker"])
def test_kill_9_loses_nothing_and_finished_shards_are_reused(
    annotate, model, output, tmp_path, victim
):
    path, flags = (
        write_lines(tmp_path / "a.jsonl", documents(20_000)),
        ["--shard-megabytes", "0.03"],
    )
    line = [SSOKSE, "annotate", "--model", model, "--input", path, "--output", output, *flags]
    with subprocess.Popen([*line, "--direct_num_workers=2"], stderr=subprocess.PIPE) as job:
        while len(list(output.glob("_work/*.json"))) < 5:
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.005)
        job.send_signal(signal.SIGSTOP)
        workers = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(job.pid if victim == "driver" else int(workers[0]), signal.SIGKILL)
        listening = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
        job.send_signal(signal.SIGCONT)
        complaint = job.communicate(timeout=60)[1]  # It ends once no worker holds the pipe.
    if victim == "worker":
        assert b"a worker stopped" in complaint
        addresses = [row.split()[3] for row in listening if f"pid={job.pid}," in row]
        assert addresses
        assert all("127.0.0.1" in address for address in addresses)
    assert not (output / "manifest.json").exists()
    result = annotate(path, *flags).json
    assert result["counts"]["annotated"] == 20_000 > result["counters"].get("Score/annotated", 0)
    assert [record["id"] for record in published(output)] == [f"d{n}" for n in range(20_000)]
    assert_tidy(output)


def test_incremental_scores_only_what_is_new_or_changed(annotate, archive, output, full_run):
    def counts():
        found = annotate(archive, "--incremental").json["counts"]
        assert by_id(published(output)) == full_run(archive)
        return found["annotated"], found["skipped"]

    assert counts() == (60, 0)
    assert counts() == (0, 60)
    write_lines(archive / "d.jsonl", documents(5, "d"))
    assert counts() == (5, 60)
    (archive / "a.jsonl").write_text((archive / "a.jsonl").read_text().replace("a", "o"))
    assert counts() == (20, 45)
    (archive / "b.jsonl").rename(archive / "renamed.jsonl")
    assert counts() == (20, 45)
    (output / manifest(output)["annotations"][0]).unlink()
    assert counts() == (20, 45)


def test_a_new_model_or_new_settings_score_everything(annotate, archive, model, tmp_path):
    annotate(archive, "--incremental")
    assert annotate(archive, "--incremental", "--all-scores").json["counts"]["annotated"] == 60
    Annotator.load(model).partial_fit(texts(TEST[:5]), labels(TEST[:5])).save(tmp_path / "new")
    again = annotate(archive, "--incremental", "--all-scores", "--model", tmp_path / "new")
    assert again.json["counts"]["annotated"] == 60


def test_files_that_have_gone_need_a_decision(annotate, archive, output):
    annotate(archive)
    (archive / "a.jsonl").unlink()
    before = files_in(output)
    assert annotate(archive, "--incremental").failed(
        3, "a.jsonl", "--drop-missing", "--keep-missing"
    )
    assert files_in(output) == before
    (archive / "b.jsonl").rename(archive / "renamed.jsonl")
    assert annotate(archive, "--incremental", "--keep-missing").code == 0
    assert len(published(output)) == 60
    assert annotate(archive, "--incremental", "--keep-missing", "--top-k", 1).failed(
        3, "settings changed"
    )
    assert annotate(archive, "--incremental", "--drop-missing").code == 0
    assert len(published(output)) == 40


def test_any_history_of_changes_ends_as_a_full_run_would(annotate, archive, output, full_run):
    rng = random.Random(0)
    flags = "--max-rejected", 1, "--shard-megabytes", 0.002
    for night in range(12):
        victim = rng.choice(sorted(archive.iterdir()))
        match night % 4:
            case 0:
                write_lines(
                    archive / f"{night}.jsonl", [*documents(night, f"n{night}-"), {"text": 1}]
                )
            case 1:
                for name in "xy":
                    (archive / f"{name}{night}.txt").write_text(rng.choice(texts(TEST)))
            case 2:
                victim.rename(victim.with_stem(f"moved{night}"))
            case 3:
                victim.unlink()
        counts = annotate(archive, "--incremental", "--drop-missing", *flags).json["counts"]
        lines = sum(len(path.read_text().splitlines()) for path in archive.iterdir())
        assert (
            lines == counts["read"] == counts["annotated"] + counts["rejected"] + counts["skipped"]
        )
        assert lines == len(published(output)) + len(published(output, "rejected"))
        assert by_id(published(output)) == full_run(archive, *flags)
        assert_tidy(output)
