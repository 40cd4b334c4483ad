import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ssokse import Annotator

from ..helpers import (
    assert_tidy,
    by_id,
    command,
    documents,
    heed_ctrl_c,
    labels,
    published,
    texts,
    write_lines,
)
from ..tiny_teacher import stories, tiny_teacher
from .cluster import SLOTS


def on_flink(cluster, folder, *arguments):
    done = command(*arguments, *cluster.flags, program=cluster.program, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert f"Flink job {cluster.jobs()[-1]}" in done.stderr
    return done


def assert_both_worked(cluster, step):
    """The latest job that holds `step` gave work to both TaskManagers."""
    job = next(job for job in reversed(cluster.jobs()) if step in str(cluster.get(f"/jobs/{job}")))
    records = cluster.records_by_task_manager(step, job)
    assert sum(count > 0 for count in records.values()) == 2, records


def test_training_with_a_teacher_equals_a_local_run(cluster, tmp_path):
    records = [r if n < 25 else r | {"labels": None} for n, r in enumerate(stories(400))]
    for n in range(32):
        write_lines(tmp_path / "train" / f"{n}.jsonl", records[n::32])
    (tmp_path / "teacher").mkdir()
    settings = {"teacher": tiny_teacher(tmp_path / "teacher"), "budget": 100, "rank": 16}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    done = on_flink(cluster, tmp_path, "train", "--input=train", "--model=model", "--json", *flags)
    assert json.loads(done.stdout)["counters"]["Embed/embedded"] >= len(records)
    assert_both_worked(cluster, "Vectorise")
    local = Annotator(**settings).fit(texts(records), labels(records))
    unseen = texts(stories(50, seed=1))
    scores = Annotator.load(tmp_path / "model").predict_proba(unseen)
    np.testing.assert_allclose(scores, local.predict_proba(unseen), atol=1e-4)


def test_annotating_equals_a_local_run(cluster, annotate, model, output, tmp_path):
    corpus = write_lines(tmp_path / "corpus.jsonl", [*documents(20_000), {"id": "bad", "text": 5}])
    flags = corpus, "--model", model, "--shard-megabytes", 0.1
    earlier = len(cluster.started_workers())
    done = on_flink(cluster, tmp_path, "annotate", "--json", "--output", "flink", "--input", *flags)
    workers = cluster.started_workers()[earlier:]
    assert len(workers) == 2 * SLOTS
    assert all("worker_plugin" in str(each["beam:option:beam_plugins:v1"]) for each in workers)
    assert json.loads(done.stdout)["counters"]["Score/annotated"] == 20_000
    assert_both_worked(cluster, "Score")
    assert annotate(*flags).code == 0
    assert by_id(published(tmp_path / "flink")) == by_id(published(output))
    assert published(tmp_path / "flink", "rejected") == published(output, "rejected") != []
    assert_tidy(tmp_path / "flink")
    assert all("127.0.0.1" in address or "[::1]" in address for address in cluster.listening())


def test_a_lost_task_manager_loses_and_doubles_nothing(cluster, model, output, tmp_path):
    count = 200_000
    corpus = write_lines(tmp_path / "corpus.jsonl", documents(count))
    flags = "--model", model, "--input", corpus, "--output", output, "--shard-megabytes", 0.2
    with ThreadPoolExecutor() as pool:
        # Explanations are slow enough for the job to be caught in the middle.
        job = pool.submit(on_flink, cluster, tmp_path, "annotate", *flags, "--explain")
        cluster.wait_until_working("Score", also=lambda: any(output.glob("_work/*.json")))
        assert not (output / "manifest.json").exists()
        cluster.kill_task_manager()
        job.result()
    assert cluster.restarts() >= 1
    assert [record["id"] for record in published(output)] == [f"d{n}" for n in range(count)]
    assert_tidy(output)


def test_a_workers_complaint_is_one_line(cluster, model, output, tmp_path):
    (tmp_path / "bad.parquet").write_text("oops\n")
    flags = "--model", model, "--input", tmp_path / "bad.parquet", "--output", output, "--quiet"
    once = "--parallelism=1", "--number_of_execution_retries=0"
    done = command("annotate", *flags, *once, *cluster.flags, program=cluster.program)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 3, line
    assert "bad.parquet" in line


def test_ctrl_c_cancels_the_job(cluster, model, output, tmp_path):
    corpus = write_lines(tmp_path / "corpus.jsonl", documents(100_000))
    flags = "--model", model, "--input", corpus, "--output", output, "--explain", *cluster.flags
    line = [cluster.program, "annotate", *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as job:
        assert any(b"Flink job" in line for line in job.stderr)
        job.send_signal(signal.SIGINT)
        assert job.wait(60) == 130
    cluster.wait_for_state("CANCELED")
    assert not (output / "manifest.json").exists()
