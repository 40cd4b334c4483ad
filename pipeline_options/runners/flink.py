"""Checks and defaults for running on Apache Flink."""

import argparse
import json
import logging
import os
import shutil
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPException

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
)
from apache_beam.version import __version__ as beam_version

from ssokse.errors import SsokseError, UsageError

_LOG = logging.getLogger(__name__)

# With these for a master, the job server runs Flink inside itself.
_EMBEDDED = ("[auto]", "[local]")
_WORKER_IDLE_MILLIS = 60_000
_RETRIES = 3
_RETRY_DELAY_MILLIS = 10_000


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
        _check_job_server(options)
        if flink.flink_master in _EMBEDDED and not portable.environment_type:
            portable.environment_type = "LOOPBACK"
    _check_workers(portable)
    for flag, location in locations.items():
        _check_location(flag, location, portable.environment_type)

    if flink.flink_master not in _EMBEDDED and not portable.job_endpoint:
        slots = _count_slots(flink.flink_master)
        # The job server never asks the cluster: left alone, it uses a single slot.
        if flink.parallelism == -1 and slots:
            flink.parallelism = slots
    _set_defaults(options)
    yield


def _check_job_server(options: PipelineOptions) -> None:
    flink = options.view_as(FlinkRunnerOptions)
    jar = flink.flink_job_server_jar
    if not jar:
        raise UsageError(
            "Flink needs --flink_job_server_jar, which is never downloaded unasked: get Maven's "
            f"org.apache.beam:beam-runners-flink-{flink.flink_version}-job-server:{beam_version}, "
            "or the one for your cluster's version of Flink"
        )
    if "://" not in jar and not os.path.isfile(jar):
        raise UsageError(f"--flink_job_server_jar: {jar} is not a file")
    java = options.view_as(JobServerOptions).job_server_java_launcher
    needs_java = flink.flink_master in _EMBEDDED or not flink.flink_submit_uber_jar
    if needs_java and not shutil.which(java):
        raise UsageError(f"Flink's job server needs Java, and {java} was not found")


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


def _count_slots(master: str) -> int:
    """The cluster's free slots, or all of them when it is busy and the job has to queue."""
    url = master.strip().rstrip("/")
    if not url.startswith(("http://", "https://")):
        url = f"http://{url}"
    if url.startswith("https:"):
        return 0  # The certificates for it are in Java's key stores, out of our reach.
    # Flink's client does not use the environment's proxies, so neither does this.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{url}/overview", timeout=30) as response:
            overview = json.load(response)
        slots = int(overview["slots-available"] or overview["slots-total"])
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise SsokseError(f"--flink_master: no Flink cluster answers at {url} ({error})") from error
    if not slots:
        _LOG.warning("The Flink cluster has no TaskManager yet, so the job will wait for one.")
    return slots


def _set_defaults(options: PipelineOptions) -> None:
    # Without a cache, a worker is stopped between stages and has to load the model again.
    portable = options.view_as(PortableOptions)
    if portable.environment_cache_millis == 0:  # A zero from the command line is the text "0".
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
