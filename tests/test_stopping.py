"""However a command ends, it says one true line and leaves no temporary file."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .helpers import SSOKSE, TICKETS, documents, heed_ctrl_c, write_lines

TWO_WORKERS = "--direct_num_workers=2"


@pytest.fixture
def start(tmp_path):
    """Start the command in a process group of its own, as a shell does."""
    temporary = tmp_path / "tmp"
    temporary.mkdir()

    def run(*arguments, largest_file=resource.RLIM_INFINITY, stdout=subprocess.DEVNULL):
        def prepare():
            heed_ctrl_c()
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

        return subprocess.Popen(
            [SSOKSE, *map(str, arguments)],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(temporary)},
            start_new_session=True,
            preexec_fn=prepare,
        )

    yield run
    assert list(temporary.iterdir()) == []


@pytest.fixture
def annotating(model, output, tmp_path):
    corpus = write_lines(tmp_path / "a.jsonl", documents(20_000))
    paths = "--model", model, "--output", output, "--input", corpus
    return "annotate", "--quiet", "--shard-megabytes", 0.03, *paths


def ending(job):
    """The exit code and the lines of standard error, once no worker holds that either."""
    lines = job.communicate(timeout=120)[1].splitlines()
    return job.returncode, lines


def wait_for(job, condition):
    while not condition():
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.0005)


def test_bad_input_in_a_worker(start, annotating, tmp_path):
    (tmp_path / "bad.parquet").write_text("oops\n")
    code, (line,) = ending(start(*annotating, tmp_path / "bad.parquet", TWO_WORKERS))
    assert code == 3
    assert "bad.parquet" in line


def test_no_room_for_a_workers_file(start, annotating, annotate):
    annotate(TICKETS / "new.jsonl")  # So that nothing is left to compile and cache.
    code, (line,) = ending(start(*annotating, TWO_WORKERS, largest_file=2000))
    assert code == 1
    assert "File too large" in line


def test_ctrl_c_at_the_fork(start, annotating, output):
    job = start(*annotating, TWO_WORKERS)
    wait_for(job, Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text)
    os.killpg(job.pid, signal.SIGINT)
    assert ending(job) == (130, ["ssokse: stopped by SIGINT"])
    assert not (output / "manifest.json").exists()


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_at_work(start, annotating, output, workers):
    job = start(*annotating, "--explain", f"--direct_num_workers={workers}")
    wait_for(job, lambda: any(output.glob("_work/*.json")))
    os.killpg(job.pid, signal.SIGTERM)
    assert ending(job) == (143, ["ssokse: stopped by SIGTERM"])
    assert not (output / "manifest.json").exists()


def test_tensorflows_temporary_files_go_too(start, output):
    job = start("prepare", "--quiet", "--input", TICKETS / "train.jsonl", "--output", output)
    assert ending(job) == (0, [])


@pytest.mark.parametrize("flag", ["--json", "--help"])
def test_a_closed_pipe_is_no_cause_for_a_message(start, model, flag):
    job = start("versions", "--model", model, flag, stdout=subprocess.PIPE)
    job.stdout.close()
    assert job.stderr.read() == ""
    assert job.wait() in (0, 141)  # argparse itself may drop the error.


def test_a_result_that_cannot_be_written(start, model):
    with open("/dev/full", "w") as full:
        code, (line,) = ending(start("versions", "--model", model, stdout=full))
    assert code == 1
    assert "No space left" in line
