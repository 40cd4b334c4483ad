"""Dataflow submission against a fake service, and every path on an object store."""

import json
import zipfile

import pytest

from transforms.io.storage import Storage

from .fake_dataflow import fake_dataflow
from .helpers import TEST, TICKETS, by_id, command, published
from .object_store import object_store

INPUT = TICKETS / "test.jsonl"


def assert_submitted(model, tmp_path, **options):
    with fake_dataflow(tmp_path / "dataflow") as service:
        done = command(
            "annotate",
            "--model",
            model,
            "--input",
            INPUT,
            "--output",
            tmp_path / "out",
            *service.flags,
            cwd=tmp_path,
            **options,
        )
        assert done.returncode == 0, done.stderr
        assert "Submitted" in done.stdout
        assert len(service.jobs) == 1
        steps = service.pipeline().components.transforms.values()
        assert {"Read", "Score", "Write", "Publish"} <= {step.unique_name for step in steps}
        (wheel,) = service.staging.rglob("ssokse-*.whl")
        assert {"transforms/io/formats/jsonl.py", "beam_pipeline/cli.py"} <= set(
            zipfile.ZipFile(wheel).namelist()
        )


def test_dataflow_gets_the_whole_job_and_the_code(model, tmp_path):
    assert_submitted(model, tmp_path)


CLOUD = "--runner=DataflowRunner --project=my-project --region=europe-west1 --temp_location=gs://bucket/t"


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--runner=DataflowRunner", "needs --project, --region, --temp_location"),
        (f"{CLOUD} --region=europe-west1-b", "give a region"),
        (CLOUD, "--model: Dataflow's workers need gs://"),
        ("--runner=FlinkRunner", "needs --flink_job_server_jar"),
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
