"""Dataflow submission against a fake service, and every path on an object store."""

import json
import signal
import subprocess
import sys
from importlib import metadata

import pytest
from google.cloud.dataflow_v1beta3 import JobState
from wheel.wheelfile import WheelFile

from transforms.io.storage import Storage

from .fake_dataflow import fake_dataflow
from .fake_flink import fake_flink
from .helpers import SSOKSE, TEST, TICKETS, by_id, command, heed_ctrl_c, published
from .object_store import object_store

INPUT = TICKETS / "test.jsonl"


def assert_submitted(model, tmp_path, **options):
    """The fake service calls the job done without running it, so no manifest appears."""
    with fake_dataflow(tmp_path / "dataflow") as service:
        paths = "--model", model, "--input", INPUT, "--output", tmp_path / "out"
        done = command("annotate", *paths, *service.flags, cwd=tmp_path, **options)
    assert done.returncode == 1
    assert "the job left no manifest" in done.stderr
    assert "/dataflow/jobs/europe-west1/job-1?project=example-project" in done.stderr
    assert len(service.jobs) == 1
    assert "pipeline_options.runners.worker_plugin" in service.options()["beam_plugins"]
    steps = service.pipeline().components.transforms.values()
    assert {"Read", "Score", "Write", "Publish"} <= {step.unique_name for step in steps}

    (path,) = service.staging.rglob("ssokse-*.whl")
    with WheelFile(path) as wheel:  # It checks each file's hash as it reads.
        files = {name: wheel.read(name) for name in wheel.namelist()}
    assert {"transforms/read.py", "beam_pipeline/cli.py"} <= set(files)
    (requirements,) = (data for name, data in files.items() if name.endswith("METADATA"))
    assert f"Requires-Dist: numba=={metadata.version('numba')}\n".encode() in requirements
    assert b"onnxruntime==" in requirements  # The extra `teacher` is installed here.
    assert b"tensorflow" not in requirements
    assert b"pytest" not in requirements


def test_dataflow_gets_the_whole_job_and_the_code(model, tmp_path):
    assert_submitted(model, tmp_path)


def test_a_template_is_written_and_no_job_is_awaited(annotate, tmp_path):
    with fake_dataflow(tmp_path / "dataflow") as service:
        template = f"--template_location={tmp_path / 'template'}"
        assert annotate(INPUT, *service.flags, template).json["submitted"]
    assert (tmp_path / "template").exists()
    assert not service.jobs


def interrupt(model, output, flags, number):
    """Send a signal to `annotate` once it has named its job. Returns its exit code."""
    line = [SSOKSE, "annotate", "--model", model, "--input", INPUT, "--output", output, *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as job:
        assert any(b" job " in said for said in job.stderr)
        job.send_signal(number)
        assert b"cancel the job" in job.stderr.read()
    return job.returncode


def test_ctrl_c_cancels_a_dataflow_job(model, output, tmp_path):
    with fake_dataflow(tmp_path / "dataflow", JobState.JOB_STATE_RUNNING) as service:
        assert interrupt(model, output, service.flags, signal.SIGINT) == 130
    assert service.state == JobState.JOB_STATE_CANCELLED


def test_sigterm_cancels_a_flink_job(model, output, tmp_path):
    with fake_flink(tmp_path, state="RUNNING") as flink:
        assert interrupt(model, output, flink.flags, signal.SIGTERM) == 143
    assert flink.requests[-1] == "PATCH /jobs/f00d"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], ("5", "3")), (["--parallelism=2", "--sdk_worker_parallelism=1"], ("2", "1"))],
)
def test_flink_gets_a_python_process_for_each_slot(annotate, tmp_path, flags, expected):
    with fake_flink(tmp_path, slots=(2, 3)) as flink:
        assert annotate(INPUT, *flink.flags, *flags).failed(1, "left no manifest")
    assert (flink.options()["parallelism"], flink.options()["sdk_worker_parallelism"]) == expected
    assert "DELETE /jars/a.jar" in flink.requests


def test_a_flink_cluster_with_no_task_manager_is_warned_of(annotate, tmp_path):
    with fake_flink(tmp_path, slots=(), state="FAILED", trace="No slots\n\tat Flink") as flink:
        outcome = annotate(INPUT, *flink.flags, "--quiet")
    assert "no TaskManager yet" in outcome.err
    assert outcome.failed(1, "the job failed: No slots")


def test_the_workers_plugin_leaves_each_blas_one_thread():
    code = (
        "import numpy, pipeline_options.runners.worker_plugin, scipy.linalg, threadpoolctl;"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    assert command("-c", code, program=sys.executable).stdout == "{1}\n"


CLOUD = "--runner=DataflowRunner --project=my-project --region=europe-west1 --temp_location=gs://bucket/t"


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--runner=DataflowRunner", "needs --project, --region, --temp_location"),
        (f"{CLOUD} --region=europe-west1-b", "give a region"),
        (CLOUD, "--model: Dataflow's workers need gs://"),
        ("--runner=FlinkRunner", "needs --flink_job_server_jar"),
        (f"--runner=FlinkRunner --flink_job_server_jar={INPUT}", "needs --flink_master"),
        (
            f"--runner=FlinkRunner --flink_master=localhost:1 --flink_submit_uber_jar "
            f"--flink_job_server_jar={INPUT}",
            "needs Python workers",
        ),
    ],
)
def test_cluster_settings_are_checked_before_anything_starts(annotate, output, flags, phrase):
    assert annotate(INPUT, *flags.split()).failed(2, phrase)
    assert not output.exists()


@pytest.fixture
def bucket():
    with object_store() as store:
        yield store


def test_train_and_annotate_on_an_object_store(cli, annotate, output, bucket, monkeypatch):
    def put(key, data):
        bucket.client.put_object(Bucket=bucket.bucket, Key=key, Body=data)

    def get(key):
        return bucket.client.get_object(Bucket=bucket.bucket, Key=key)["Body"].read()

    def nightly(*flags):
        paths = (
            "--model",
            f"{bucket.url}/model",
            "--input",
            f"{bucket.url}/in",
            "--output",
            f"{bucket.url}/out",
        )
        return cli("annotate", *paths, "--incremental", "--json", *bucket.flags, *flags)

    put("train [1].jsonl", (TICKETS / "train.jsonl").read_bytes())
    put("names.json", (TICKETS / "label_names.json").read_bytes())
    flags = "--input", f"{bucket.url}/train [1].jsonl", "--label-names", f"{bucket.url}/names.json"
    assert cli("train", *flags, "--model", f"{bucket.url}/model", *bucket.flags).code == 0
    assert not any("_scratch" in key for key in bucket.names())

    for n, records in enumerate([TEST[:30], TEST[30:]]):
        put(f"in/{n}.jsonl", "\n".join(map(json.dumps, records)).encode())
        assert nightly("--shard-megabytes", 0.003).json["counts"]["annotated"] == len(records)
    before = get("out/manifest.json")
    shards = [f"out/{name}" for name in json.loads(before)["annotations"]]
    assert {key for key in bucket.names() if key.startswith("out/")} == {
        "out/manifest.json",
        *shards,
    }
    annotate(INPUT)
    found = [json.loads(line) for shard in shards for line in get(shard).splitlines()]
    assert by_id(found) == by_id(published(output))

    # There is no lock here, so a run can find that another has published since it began.
    real, rival = Storage.finish, json.dumps(json.loads(before) | {"run": "rival"}).encode()

    def overtaken(*arguments):
        put("out/manifest.json", rival)
        real(*arguments)

    monkeypatch.setattr(Storage, "finish", overtaken)
    assert nightly("--top-k", 1).failed(5, "another run published")
    assert get("out/manifest.json") == rival
    assert {key for key in bucket.names() if key.startswith("out/annotations/")} == set(shards)
