"""Checks, defaults and submission for Google Cloud Dataflow."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    TestOptions,
    WorkerOptions,
)

from pipeline_options.runners import beam_private
from pipeline_options.runners.shipping import build_wheel
from ssokse.errors import UsageError
from ssokse.progress import log

_CONSOLE = "https://console.cloud.google.com/dataflow/jobs"
_PROJECT = re.compile(r"[a-z][-a-z0-9:.]+[a-z0-9]")
_REGION = re.compile(r"[a-z]+(-[a-z]+)+[0-9]+")
_JOB_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_GCS_URL = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/.*")


@contextmanager
def configured(options: PipelineOptions, locations: Mapping[str, str]) -> Iterator[None]:
    """Check `options` for a Dataflow job, offline, and arrange for workers to get this code.

    `locations` maps a flag's name to the path or URL that the workers will be given for it.
    Create the pipeline and submit it inside the block.
    """
    cloud = options.view_as(GoogleCloudOptions)
    _check_names(cloud)
    _check_locations(options, locations)
    _check_client()

    setup = options.view_as(SetupOptions)
    if setup.save_main_session is None:
        setup.save_main_session = False

    workers = options.view_as(WorkerOptions)
    if workers.sdk_container_image or workers.worker_harness_container_image:
        yield  # A custom image has the code already.
        return
    given = setup.extra_packages
    with tempfile.TemporaryDirectory(prefix="ssokse-") as folder:
        setup.extra_packages = [*(given or ()), str(build_wheel(Path(folder)))]
        try:
            yield
        finally:
            setup.extra_packages = given


def submit(pipeline: beam.Pipeline, options: PipelineOptions) -> Any:
    """Start `pipeline`, and return its job. A template or a dry run starts none."""
    job = pipeline.run()
    if getattr(job, "has_job", False):
        cloud = options.view_as(GoogleCloudOptions)
        page = f"{_CONSOLE}/{cloud.region}/{job.job_id()}?project={cloud.project}"
        log.info("Dataflow job %s: %s", job.job_id(), page)
    return job


def _check_names(cloud: GoogleCloudOptions) -> None:
    required = ("project", "region", "temp_location")
    if missing := [f"--{name}" for name in required if not getattr(cloud, name)]:
        raise UsageError(f"Dataflow needs {', '.join(missing)}")
    if not _PROJECT.fullmatch(cloud.project):
        raise UsageError(f"--project: give the project's id, not {cloud.project!r}")
    if not _REGION.fullmatch(cloud.region):
        raise UsageError(f"--region: give a region such as europe-west1, not {cloud.region!r}")
    if cloud.job_name and not _JOB_NAME.fullmatch(cloud.job_name):
        raise UsageError(
            f"--job_name: {cloud.job_name!r} must be lower-case letters, digits and inner hyphens, "
            "starting with a letter"
        )


def _check_locations(options: PipelineOptions, locations: Mapping[str, str]) -> None:
    cloud = options.view_as(GoogleCloudOptions)
    cloud.staging_location = cloud.staging_location or cloud.temp_location
    scratch = {"--temp_location": cloud.temp_location, "--staging_location": cloud.staging_location}

    endpoint = urlsplit(cloud.dataflow_endpoint or "")
    on_loopback = endpoint.hostname in ("localhost", "127.0.0.1", "::1")
    if on_loopback or options.view_as(TestOptions).dry_run:
        # Unless the endpoint is spelt "localhost", Beam answers a local temp_location by
        # creating a bucket, even in a dry run.
        if on_loopback or not all(map(_GCS_URL.fullmatch, scratch.values())):
            host = f"localhost:{endpoint.port}" if endpoint.port else "localhost"
            cloud.dataflow_endpoint = f"{endpoint.scheme or 'http'}://{host}"
        if not any(url.startswith("gs://") for url in (*scratch.values(), *locations.values())):
            cloud.no_auth = True  # Nothing needs credentials, so do not go looking for them.
        return
    for flag, location in {**scratch, **locations}.items():
        if not _GCS_URL.fullmatch(location):
            raise UsageError(f"{flag}: Dataflow's workers need gs://BUCKET/PATH, not {location}")


def _check_client() -> None:
    try:
        beam_private.dataflow_client()
    except ImportError as error:
        raise UsageError(f"Dataflow needs ssokse's `gcp` extra installed ({error})") from error
