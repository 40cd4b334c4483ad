"""Every use of the parts of Beam that are not public.

Any release of Beam may change them, which is why setup.py allows only one.
tests/test_beam_private.py tries each of them alone, to show which one a new release has broken.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics.metric import MetricResults
from apache_beam.options import pipeline_options
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.runners.worker.sdk_worker import SdkHarness
from apache_beam.transforms import environments

LOOPBACK = "127.0.0.1"
_URN = "ssokse:env:forked:v1"


def unknown_flags(flags: list[str]) -> list[str]:
    """The words that no option of Beam's takes. Beam itself would drop them with a warning."""
    parser = pipeline_options._BeamArgumentParser(allow_abbrev=False, exit_on_error=False)
    # By name, because unpickling can define one class of options twice.
    groups = {str(group): group for group in pipeline_options.PipelineOptions.__subclasses__()}
    for group in groups.values():
        group._add_argparse_args(parser)
    return list(parser.parse_known_args(flags)[1])


def current_options() -> pipeline_options.PipelineOptions | None:
    """Every pipeline and every worker hands its options to `FileSystems`, which has no getter."""
    return FileSystems._pipeline_options


def stage_of(step: str) -> str:
    """The outermost transform's label, from the name that a runner gives a step in metrics."""
    return re.split("[-/]", step.removeprefix("ref_AppliedPTransform_"))[0]


def local_runner(environment: environments.Environment | None) -> FnApiRunner:
    """Beam's runner for one machine. With no `environment`, it works in this process."""
    return FnApiRunner(default_environment=environment)


def own_workers(
    start: Callable[[str, str], Future[None]], stop: Callable[[Future[None]], None]
) -> environments.Environment:
    """An environment for `local_runner`, whose workers the caller provides.

    Args:
        start: Has some process call `serve` with the same two arguments.
        stop: Ends the work that `start` returned.
    """

    class Handler(worker_handlers.GrpcWorkerHandler):  # type: ignore[misc]
        def host_from_worker(self) -> str:
            return LOOPBACK

        def start_worker(self) -> None:
            self.work = start(self.control_address, self.worker_id)

        def stop_worker(self) -> None:
            stop(self.work)

    register = worker_handlers.WorkerHandler.register_environment(_URN, None)
    register(lambda _payload, *arguments: Handler(*arguments))
    return _OwnWorkers(capabilities=environments.python_sdk_capabilities())


@environments.Environment.register_urn(_URN, None)
class _OwnWorkers(environments.EmbeddedPythonEnvironment):  # type: ignore[misc]
    def to_runner_api_parameter(self, _context: Any) -> tuple[str, None]:
        return _URN, None


def serve(address: str, worker_id: str) -> None:
    """Work for the runner at `address` until its pipeline ends."""
    SdkHarness(address, worker_id=worker_id).run()


@contextmanager
def servers_on_loopback() -> Iterator[None]:
    """Beam's gRPC servers ask for every interface, and no option changes that."""
    make_server = grpc.server

    def make_loopback_server(*args: Any, **kwargs: Any) -> grpc.Server:
        server = make_server(*args, **kwargs)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(f"{LOOPBACK}:{address.split(':')[-1]}")
        return server

    with _replaced(grpc, "server", make_loopback_server):
        yield


def pack_flink_jar(pipeline: beam.Pipeline) -> Path:
    """A temporary copy of the job server's jar, with `pipeline` inside and ready for Flink to run.

    The pipeline's options must hold `--flink_submit_uber_jar`. Beam could submit the jar too, but
    can then neither cancel the job nor read why it failed on Flink 2.
    """
    module = import_module("apache_beam.runners.portability.flink_uber_jar_job_server")
    packed: list[Path] = []

    def pack(job: Any) -> None:
        job._stop_artifact_service()  # This also writes the pipeline into the jar.
        packed.append(Path(job._jar))

    with _replaced(module.FlinkBeamJob, "run", pack), servers_on_loopback():
        pipeline.run()
    return packed[0]


def flink_metrics(accumulators: dict[str, str]) -> MetricResults:
    """A job's metrics, which Beam's Java runner keeps as JSON in one of Flink's accumulators."""
    from apache_beam.portability.api import beam_job_api_pb2
    from apache_beam.runners.portability.portable_runner import PortableMetrics
    from google.protobuf import json_format

    text = accumulators.get("__metricscontainers", "{}")
    return PortableMetrics(json_format.Parse(text, beam_job_api_pb2.GetJobMetricsResponse()))


def dataflow_client() -> ModuleType:
    """Raises ImportError unless Beam's `gcp` extra is installed."""
    return import_module("apache_beam.runners.dataflow.internal.apiclient")


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
