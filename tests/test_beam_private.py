"""Each use of Beam's private parts, alone. After an upgrade of Beam, mend these first."""

import json
import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import grpc
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from pipeline_options.runners import beam_private


@pytest.fixture(autouse=True)
def name_the_culprit(request):
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed > failures:
        pytest.fail(
            f"Beam {beam.__version__} has changed a private part that "
            f"pipeline_options/runners/beam_private.py uses: see {request.node.name}",
            pytrace=False,
        )


@pytest.fixture
def listening(monkeypatch):
    """The addresses that this process came to listen on as it started gRPC servers."""

    def addresses():
        rows = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
        return {row.split()[3] for row in rows if f"pid={os.getpid()}," in row}

    def make_watched_server(*args, **kwargs):
        server = make_server(*args, **kwargs)
        start = server.start
        server.start = lambda: (start(), seen.update(addresses() - before))
        return server

    make_server, before, seen = grpc.server, addresses(), set()
    monkeypatch.setattr(grpc, "server", make_watched_server)
    return seen


def count(element):
    beam.metrics.Metrics.counter("test", "seen").inc()


def test_the_parser_of_flags():
    assert beam_private.unknown_flags(["--runner=direct", "--runer=x"]) == ["--runer=x"]


def test_our_own_workers_their_servers_and_the_names_of_steps(listening):
    with ThreadPoolExecutor() as pool, beam_private.servers_on_loopback():
        environment = beam_private.own_workers(
            lambda *address: pool.submit(beam_private.serve, *address), lambda work: work.result()
        )
        pipeline = beam.Pipeline(beam_private.local_runner(environment), PipelineOptions([]))
        pipeline | beam.Create([1, 2, 3]) | "Count" >> beam.Map(count)
        (counter,) = pipeline.run().metrics().query()["counters"]
    assert (beam_private.stage_of(counter.key.step), counter.result) == ("Count", 3)
    assert listening
    assert all("127.0.0.1" in address for address in listening)


def test_packing_a_jar_for_flink(tmp_path, listening):
    zipfile.ZipFile(tmp_path / "server.jar", "w").close()
    options = PipelineOptions(
        ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1", "--flink_submit_uber_jar"],
        flink_job_server_jar=str(tmp_path / "server.jar"),
        environment_type="EXTERNAL",
        environment_config="localhost:50000",
        save_main_session=False,
    )
    pipeline = beam.Pipeline(options=options)
    pipeline | "Numbers" >> beam.Create([1])
    jar = beam_private.pack_flink_jar(pipeline).rename(tmp_path / "packed.jar")
    assert b"Numbers" in zipfile.ZipFile(jar).read("BEAM-PIPELINE/pipeline/pipeline.json")
    assert listening
    assert all("127.0.0.1" in address for address in listening)


def test_the_metrics_of_a_flink_job():
    counter = {
        "urn": "beam:metric:user:sum_int64:v1",
        "type": "beam:metrics:sum_int64:v1",
        "payload": "Bw==",  # 7
        "labels": {"NAMESPACE": "test", "NAME": "seen", "PTRANSFORM": "Count"},
    }
    text = json.dumps({"metrics": {"attempted": [counter]}})
    (found,) = beam_private.flink_metrics({"__metricscontainers": text}).query()["counters"]
    assert found.result == 7


def test_the_options_that_the_object_stores_read():
    options = PipelineOptions([])
    FileSystems.set_options(options)
    assert beam_private.current_options() is options


def test_the_dataflow_client():
    assert beam_private.dataflow_client().DataflowApplicationClient
