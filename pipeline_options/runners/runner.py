"""One way to run a pipeline, whichever runner the flags name."""

import argparse
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import MetricsFilter
from apache_beam.options import pipeline_options as beam_options
from apache_beam.runners.runner import PipelineState
from threadpoolctl import threadpool_limits

from pipeline_options.fields import suggestion
from pipeline_options.runners import beam_private, local
from pipeline_options.runners.failures import known_cause, last_words
from pipeline_options.runners.signals import postponing_stops
from ssokse.errors import SsokseError, UsageError
from ssokse.progress import log

Build = Callable[[beam.Pipeline], object]
_LOCAL = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
_CLUSTERS = ("flink", "dataflow")  # Each has a module here, with `configured` and `submit`.
_WORKER_PLUGIN = "pipeline_options.runners.worker_plugin"


class Runner:
    """Runs pipelines as Beam's `flags` say, and adds up their counters."""

    def __init__(self, flags: Sequence[str]) -> None:
        self.flags = list(flags)
        unknown = _unknown_flags(self.flags)
        self.options = beam_options.PipelineOptions(self.flags)
        name = self.options.view_as(beam_options.StandardOptions).runner or "direct"
        self.name = name.rpartition(".")[2].lower().removesuffix("runner")
        self.is_local = self.name in _LOCAL
        # Flink's and Dataflow's services have flags that Python does not know, spelt with _.
        for word in unknown:
            flag = word.partition("=")[0]
            if self.is_local or ("-" in flag[2:] and flag.startswith("--")):
                raise UsageError(f"unknown option {flag}{suggestion(flag)}")
        self.counters: dict[str, int] = {}
        self._workers, self._environment, self._pool = 1, None, ExitStack()
        FileSystems.set_options(self.options)

    @property
    def waits(self) -> bool:
        """False if a pipeline is only described: as a template, or in Dataflow's own dry run."""
        if self.options.view_as(beam_options.GoogleCloudOptions).template_location:
            return False
        return not (
            self.name == "dataflow" and self.options.view_as(beam_options.TestOptions).dry_run
        )

    def checked(self, locations: Mapping[str, str]) -> AbstractContextManager[None]:
        """Refuse settings that a cluster cannot use, before any file is touched.

        `locations` maps a flag's name to the path or URL that the workers will be given for it.
        """
        if cluster := self._cluster():
            return cluster.configured(self.options, locations)  # type: ignore[no-any-return]
        return nullcontext()

    @contextmanager
    def workers(self, input_bytes: int) -> Iterator[None]:
        """Start local workers if there is work enough. Enter before taking a lock."""
        with self._pool:
            if self.is_local:
                asked = any(flag.startswith("--direct_num_workers") for flag in self.flags)
                count = self.options.view_as(beam_options.DirectOptions).direct_num_workers
                self._workers = count if asked and count > 0 else local.worker_count(input_bytes)
                if self._workers > 1:
                    workers = local.forked_workers(self._workers)
                    self._environment = self._pool.enter_context(workers)
            yield

    def stop_workers(self) -> None:
        """Free their memory early. Any later local pipeline runs in this process."""
        self._pool.close()
        self._workers, self._environment = 1, None

    def run(self, build: Build, here: bool = False) -> None:
        """Build a pipeline and run it to its end; in this process on local files, if `here`."""
        try:
            if here or self.is_local:
                self._run_locally(build, here)
            else:
                self._run_on_cluster(build)
        except Exception as error:
            if cause := known_cause(error):
                raise cause from error
            if here or self.is_local:
                raise  # A fault of ours, whose traceback is wanted.
            raise SsokseError(
                f"the job failed: {last_words(error)} (--verbose shows more)"
            ) from error
        finally:
            FileSystems.set_options(self.options)  # Each new pipeline replaces them with its own.

    def _run_locally(self, build: Build, here: bool) -> None:
        options = beam_options.PipelineOptions(
            self.flags if self.is_local else [],
            direct_num_workers=1 if here else self._workers,
            direct_running_mode="in_memory",
            save_main_session=False,
        )
        runner = beam_private.local_runner(None if here else self._environment)
        pipeline = beam.Pipeline(runner, options)
        build(pipeline)
        with threadpool_limits(1):  # As in a worker, so that both round alike.
            self._finish(pipeline.run())

    def _run_on_cluster(self, build: Build) -> None:
        options = copy.deepcopy(self.options)  # Runners change them as they submit.
        setup = options.view_as(beam_options.SetupOptions)
        setup.beam_plugins = [*(setup.beam_plugins or ()), _WORKER_PLUGIN]
        try:
            pipeline = beam.Pipeline(options=options)
        except ValueError as error:  # An unknown runner, or options that it refuses.
            raise UsageError(" ".join(str(error).split())) from None
        build(pipeline)
        cluster, job = self._cluster(), None
        try:
            with postponing_stops():  # Until there is a job that can be cancelled.
                job = cluster.submit(pipeline, options) if cluster else pipeline.run()
            if self.waits:
                self._finish(job)
        except KeyboardInterrupt:
            if job and self.waits:
                _cancel(job)
            raise

    def _cluster(self) -> ModuleType | None:
        if self.name in _CLUSTERS:
            return import_module(f"pipeline_options.runners.{self.name}")
        return None

    def _finish(self, job: Any) -> None:
        if (state := job.wait_until_finish()) != PipelineState.DONE:
            raise SsokseError(f"the job ended as {state}")
        for counter in job.metrics().query(MetricsFilter().with_namespace("ssokse"))["counters"]:
            name = f"{beam_private.stage_of(counter.key.step)}/{counter.key.metric.name}"
            self.counters[name] = self.counters.get(name, 0) + (counter.result or 0)


def _cancel(job: Any) -> None:
    try:
        job.cancel()
    except Exception as error:
        log.warning("The job may still be running, so cancel it by hand: %s", last_words(error))
    else:
        log.warning("Asked the cluster to cancel the job")


def _unknown_flags(flags: list[str]) -> list[str]:
    try:
        return beam_private.unknown_flags(flags)
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from None
