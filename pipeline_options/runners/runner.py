"""One way to run a pipeline, whichever runner the flags name."""

import argparse
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import MetricsFilter
from apache_beam.options import pipeline_options as beam_options
from threadpoolctl import threadpool_limits

from pipeline_options.flags import suggestion
from pipeline_options.runners import flink, local
from ssokse import errors
from ssokse.errors import SsokseError, UsageError

Build = Callable[[beam.Pipeline], object]
_LOCAL = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")
# A worker's exception reaches the driver as the text of its traceback.
_OURS = re.compile(r"ssokse\.errors\.(\w+): (.*?)(?: \[while running|$)", re.MULTILINE)
_SYSTEM = re.compile(r"(\[Errno \d+\] .*?)(?: \[while running|$)", re.MULTILINE)


class Runner:
    def __init__(self, flags: Sequence[str]) -> None:
        self.flags = list(flags)
        unknown = _unknown(self.flags)
        self.options = beam_options.PipelineOptions(self.flags)
        name = self.options.view_as(beam_options.StandardOptions).runner or "direct"
        self.name = name.rpartition(".")[2].lower().removesuffix("runner")
        self.is_local = self.name in _LOCAL
        # Flink's and Dataflow's services have flags that Python does not know, spelt with _.
        for word in unknown:
            flag = word.partition("=")[0]
            if self.is_local or ("-" in flag[2:] and flag.startswith("--")):
                raise UsageError(f"unknown option {flag}{suggestion(flag)}")
        self.waits = not self.options.view_as(beam_options.GoogleCloudOptions).template_location
        self.counters: dict[str, int] = {}
        self._workers, self._environment, self._pool = 1, None, ExitStack()
        FileSystems.set_options(self.options)

    @contextmanager
    def checked(self, locations: Mapping[str, str]) -> Iterator[None]:
        """Refuse settings that a cluster cannot use, before any file is touched."""
        with ExitStack() as stack:
            if self.name in ("flink", "dataflow"):
                module = (
                    flink
                    if self.name == "flink"
                    else import_module("pipeline_options.runners.dataflow")
                )
                stack.enter_context(module.configured(self.options, locations))
            yield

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
        if here or self.is_local:
            workers = 1 if here else self._workers
            options = beam_options.PipelineOptions(
                self.flags if self.is_local else [],
                direct_num_workers=workers,
                direct_running_mode="in_memory",
                save_main_session=False,
            )
            pipeline = beam.Pipeline(local.runner(None if here else self._environment), options)
        else:
            pipeline = _remote_pipeline(self.options)
        try:
            build(pipeline)
            with threadpool_limits(1):  # As in a worker, so that both round alike.
                result = pipeline.run()
            if here or self.waits:
                if (state := result.wait_until_finish()) != "DONE":
                    raise SsokseError(f"the job ended as {state}")
                self._count(result)
        except Exception as error:
            if found := _OURS.search(str(error)):
                raise getattr(errors, found[1])(found[2]) from error
            if isinstance(error, SsokseError):
                raise type(error)(str(error).partition(" [while running")[0]) from error
            if found := _SYSTEM.search(str(error)):
                raise SsokseError(found[1]) from error
            if not (here or self.is_local):
                cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
                raise SsokseError(f"the job failed: {cause} (--verbose shows more)") from error
            raise
        finally:
            FileSystems.set_options(self.options)

    def _count(self, result: Any) -> None:
        if self.name == "dataflow" and not getattr(result, "has_job", True):
            return  # Beam's own dry run.
        for counter in result.metrics().query(MetricsFilter().with_namespace("ssokse"))["counters"]:
            stage = re.split("[-/]", counter.key.step.removeprefix("ref_AppliedPTransform_"))[0]
            name = f"{stage}/{counter.key.metric.name}"
            self.counters[name] = self.counters.get(name, 0) + (counter.result or 0)


def _remote_pipeline(options: beam_options.PipelineOptions) -> beam.Pipeline:
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:  # An unknown runner, or options that it refuses.
        raise UsageError(" ".join(str(error).split())) from None


def _unknown(flags: list[str]) -> list[str]:
    """Beam would drop a misspelt flag with only a warning."""
    parser = beam_options._BeamArgumentParser(allow_abbrev=False, exit_on_error=False)
    groups = {str(group): group for group in beam_options.PipelineOptions.__subclasses__()}
    for group in groups.values():
        group._add_argparse_args(parser)
    try:
        return list(parser.parse_known_args(flags)[1])
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from None
