"""Checks, defaults and submission for Apache Flink.

A pipeline goes to the cluster inside a jar, through Flink's REST API. Beam's usual way is to start
a job server, which runs code for anyone who can reach the submitting machine.
"""

import argparse
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
)
from apache_beam.version import __version__ as beam_version

from pipeline_options.runners import beam_private
from pipeline_options.runners.flink_rest import FlinkCluster, Slots
from ssokse.errors import UsageError
from ssokse.progress import log

_EMBEDDED = ("[auto]", "[local]")  # With these for a master, a job server runs Flink in itself.
_UNKNOWN_SLOTS = Slots(free=0, total=0, per_task_manager=0)
_WORKER_IDLE_MILLIS = 60_000  # Longer than the gap between two stages.
_RETRIES = 3
_RETRY_DELAY_MILLIS = 10_000  # Time for a lost TaskManager's replacement to register.


class _RestartOptions(PipelineOptions):  # type: ignore[misc]
    """Flags of the Java runner, which Python cannot set until they are declared."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--number_of_execution_retries", type=int)
        parser.add_argument("--execution_retry_delay", type=int)


@contextmanager
def configured(options: PipelineOptions, locations: Mapping[str, str]) -> Iterator[None]:
    """Check `options` for a Flink job and fill in what the user left unset.

    `locations` maps a flag's name to the path or URL that the workers will be given for it.
    """
    flink = options.view_as(FlinkRunnerOptions)
    portable = options.view_as(PortableOptions)
    if not portable.job_endpoint:
        _check_cluster(flink)
    _check_workers(portable)
    for flag, location in locations.items():
        _check_location(flag, location, portable.environment_type)

    slots = _UNKNOWN_SLOTS
    if not portable.job_endpoint:
        flink.flink_submit_uber_jar = True
        slots = FlinkCluster(flink.flink_master).slots()
        if not slots.total:
            log.warning("The Flink cluster has no TaskManager yet, so the job will wait for one")
    _set_defaults(options, slots)
    yield


def submit(pipeline: beam.Pipeline, options: PipelineOptions) -> Any:
    """Start `pipeline`, and return its job."""
    if options.view_as(PortableOptions).job_endpoint:  # The user's own job server.
        with beam_private.servers_on_loopback():
            return pipeline.run()
    cluster = FlinkCluster(options.view_as(FlinkRunnerOptions).flink_master)
    jar = beam_private.pack_flink_jar(pipeline)
    try:
        job = cluster.run(jar)
    finally:
        jar.unlink()
    log.info("Flink job %s: %s", job.id, job.page)
    return job


def _check_cluster(flink: FlinkRunnerOptions) -> None:
    jar = flink.flink_job_server_jar
    if not jar:
        raise UsageError(
            "Flink needs --flink_job_server_jar, which is never downloaded unasked: get Maven's "
            f"org.apache.beam:beam-runners-flink-{flink.flink_version}-job-server:{beam_version}, "
            "or the one for your cluster's version of Flink"
        )
    if "://" not in jar and not os.path.isfile(jar):
        raise UsageError(f"--flink_job_server_jar: {jar} is not a file")
    if flink.flink_master in _EMBEDDED:
        raise UsageError(
            "Flink needs --flink_master=HOST:PORT, because Beam's embedded Flink is open to the "
            "whole network; to run on this machine, leave out --runner"
        )


def _check_workers(portable: PortableOptions) -> None:
    kind = portable.environment_type
    described = portable.environment_config or portable.environment_options
    # Beam would fall back on its stock Docker image, which lacks this package.
    if not kind or (kind in ("DOCKER", "EXTERNAL", "PROCESS") and not described):
        raise UsageError(
            "Flink needs Python workers with ssokse installed: pass --environment_type=EXTERNAL "
            "--environment_config=HOST:PORT, or --environment_type=DOCKER "
            "--environment_config=IMAGE"
        )


def _check_location(flag: str, location: str, workers: str) -> None:
    if "://" in location or workers == "LOOPBACK":
        return
    if workers == "DOCKER":
        raise UsageError(f"{flag}: Docker workers cannot see {location}; use an object store")
    if not os.path.isabs(location):
        raise UsageError(f"{flag}: workers run in another folder, so {location} must be absolute")


def _set_defaults(options: PipelineOptions, slots: Slots) -> None:
    # Beam never asks the cluster, and would use one slot. On a busy cluster the job queues.
    flink = options.view_as(FlinkRunnerOptions)
    if flink.parallelism == -1 and slots.total:
        flink.parallelism = slots.free or slots.total

    # Beam would share one Python process, and so one core, among all the slots of a TaskManager.
    # With 0 it goes by the machine's cores.
    portable = options.view_as(PortableOptions)
    if portable.sdk_worker_parallelism == 1:  # A number from the command line stays text.
        portable.sdk_worker_parallelism = slots.per_task_manager

    # Without a cache, a worker is stopped between stages and has to load the model again.
    if portable.environment_cache_millis == 0:
        portable.environment_cache_millis = _WORKER_IDLE_MILLIS

    # Flink does not restart a job that takes no checkpoints unless it is told to.
    restart = options.view_as(_RestartOptions)
    if restart.number_of_execution_retries is None:
        restart.number_of_execution_retries = _RETRIES
    if restart.execution_retry_delay is None:
        restart.execution_retry_delay = _RETRY_DELAY_MILLIS

    setup = options.view_as(SetupOptions)
    if setup.save_main_session is None:
        setup.save_main_session = False
