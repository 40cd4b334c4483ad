"""Whatever happens to a run, the next one ends with each document exactly once."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import apache_beam as beam
import pytest

from beam_pipeline import annotation
from ssokse.store.files import LocalFiles
from transforms.io import swap
from transforms.io.output import Output
from transforms.io.storage import Storage
from transforms.write import WriteShards

from .helpers import (
    SSOKSE,
    assert_tidy,
    by_id,
    documents,
    files_in,
    manifest,
    published,
    read_lines,
    write_lines,
)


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


@pytest.mark.parametrize("can_exchange", [True, False], ids=["linux", "nfs"])
def test_no_moment_of_publishing_shows_a_record_twice(
    annotate, archive, output, full_run, monkeypatch, can_exchange
):
    results = [full_run(archive, "--top-k", k) for k in (1, 2)]
    annotate(archive, "--top-k", 1)
    moments = []  # What a kill would leave behind: by the manifest, and by `cat annotations/*`.

    def watched(real):
        def call(*arguments, **options):
            globbed = [each for path in output.glob("annotations/*") for each in read_lines(path)]
            moments.append((by_id(published(output)), by_id(globbed)))
            return real(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        if not can_exchange:
            patch.setattr(swap, "_exchanged", lambda *_: False)
        for name in "replace", "link", "unlink", "fsync":
            patch.setattr(os, name, watched(getattr(os, name)))
        assert annotate(archive, "--top-k", 2).code == 0
    assert [moments[0][1], moments[-1][1]] == results
    for listed, globbed in moments:
        assert listed in results
        assert len({each["id"] for each in globbed}) == len(globbed)
        assert globbed in results or not can_exchange
    assert_tidy(output)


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

    for name in "create", "finish", "write", "write_if_unchanged", "delete":
        monkeypatch.setattr(Storage, name, failing(getattr(Storage, name)))
    monkeypatch.setattr(swap, "flush", failing(swap.flush))
    annotate(archive, "--top-k", 2)
    calls = 0
    annotate(archive, "--top-k", 1)
    for attempt in range(1, calls + 1):
        calls, failing_call, k = 0, attempt, 1 + attempt % 2
        assert annotate(archive, "--top-k", k).failed(1, "No space left")
        assert by_id(published(output)) in results.values()
        assert annotate(archive, "--top-k", k, "--incremental").code == 0
        assert by_id(published(output)) == results[k]
        assert_tidy(output)
    assert attempt >= 10


def test_retried_bundles_double_nothing(annotate, archive, output, full_run):
    assert annotate(archive, "--direct_runner_bundle_repeat", 2).code == 0
    assert by_id(published(output)) == full_run(archive)
    assert_tidy(output)


def test_a_shard_that_vanishes_is_not_published(annotate, archive, output, monkeypatch):
    real = Output.look

    def after_a_loss(path):
        for shard in list(output.glob("_work/*/*.jsonl"))[:1]:
            shard.unlink()
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(Output, "look", after_a_loss)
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


@pytest.mark.parametrize("edit", ["longer", "same size", "unlisted"])
def test_an_edited_shard_is_never_deleted(annotate, archive, output, edit):
    annotate(archive)
    shard = output / manifest(output)["annotations"][0]
    text = shard.read_text()
    shard.write_text(text + "{}\n" if edit == "longer" else text.replace("a0", "A0"))
    os.utime(shard, (time.time() + 1,) * 2)
    if edit == "unlisted":
        (output / "manifest.json").unlink()
    before = files_in(output)
    for flags in [], ["--incremental"]:
        assert annotate(archive, *flags).failed(2, shard.name, "has been changed")
    assert files_in(output) == before
    shard.unlink()
    assert annotate(archive, "--incremental").code == 0
    assert len(published(output)) == 60


def test_a_copied_output_with_a_file_managers_litter_carries_on(
    annotate, archive, output, tmp_path
):
    annotate(archive, "--output", tmp_path / "first")
    shutil.copytree(tmp_path / "first", output, copy_function=shutil.copy)
    os.utime(output / "manifest.json", (0, 0))  # So that every shard looks newer.
    litter = [".DS_Store", "annotations/.DS_Store", "annotations/Thumbs.db"]
    for name in litter:
        (output / name).write_text("theirs")
    assert annotate(archive, "--incremental").json["counts"]["skipped"] == 60
    assert annotate(archive).code == 0
    assert all((output / name).read_text() == "theirs" for name in litter)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"start"', '"begin"'),
        ('"generation": 1', '"generation": "1"'),
        ("}", ""),
        ('"annotations/', '"../'),
    ],
)
def test_a_damaged_manifest_is_one_line(annotate, archive, output, old, new):
    annotate(archive)
    path = output / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    before = files_in(output)
    assert annotate(archive, "--incremental").failed(2, "manifest.json is damaged")
    assert files_in(output) == before


def test_drift_can_stop_a_result_from_being_published(annotate, archive, output, tmp_path):
    assert annotate(archive, "--fail-on-drift").code == 0
    before = files_in(output)
    foreign = [{"id": n, "text": f"das Paket kam gestern nicht an {n}"} for n in range(200)]
    path = write_lines(tmp_path / "german.jsonl", foreign)
    assert annotate(path, "--fail-on-drift").failed(4, "drifted", "of words are unknown")
    assert files_in(output) == before
    assert annotate(path).json["warnings"]


def test_a_runner_may_reorder_and_rebundle_batches(
    annotate, output, tmp_path, full_run, monkeypatch
):
    records = documents(300)
    records[150] = {"id": "bad", "text": {}}
    path = write_lines(tmp_path / "a.jsonl", records)
    expected = full_run(path)
    real = WriteShards.expand

    def shuffling(self, scored):
        def shuffled(batches):
            return random.Random(0).sample(batches, len(batches))

        return real(self, scored | beam.combiners.ToList() | beam.FlatMap(shuffled))

    monkeypatch.setattr(annotation, "MAX_ROWS", 30)
    monkeypatch.setattr(WriteShards, "expand", shuffling)
    assert annotate(path).json["counts"]["read"] == 300
    assert len(manifest(output)["annotations"]) > 5
    assert [each["id"] for each in published(output)] == [f"d{n}" for n in range(300) if n != 150]
    assert by_id(published(output)) == expected
    assert annotate(path, "--incremental").json["counts"]["skipped"] == 300
    assert_tidy(output)


def test_the_input_folder_is_no_place_for_the_output(cli, model, archive):
    outcome = cli("annotate", "--model", model, "--input", archive, "--output", archive)
    assert outcome.failed(3, "own --output")
