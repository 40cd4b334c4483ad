"""A Flink cluster and its jobs, through Flink's REST API."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import requests
from apache_beam.metrics.metric import MetricResults
from apache_beam.runners.runner import PipelineState

from pipeline_options.runners import beam_private
from ssokse.errors import SsokseError

_ENTRY_CLASS = "org.apache.beam.runners.flink.FlinkPipelineRunner"
_ANSWER_SECONDS = 30
_SUBMIT_SECONDS = 600  # The jar is large, and Flink plans the job before it answers.
_POLL_SECONDS = 1.0
_OUTAGE_SECONDS = 300  # Time for a standby JobManager to take over a running job.
_ENDED = {
    "FINISHED": PipelineState.DONE,
    "CANCELED": PipelineState.CANCELLED,
    "FAILED": PipelineState.FAILED,
}


class Slots(NamedTuple):
    free: int
    total: int
    per_task_manager: int  # Of the largest one.


class FlinkCluster:
    """The cluster whose JobManager answers at `master`, a URL or HOST:PORT."""

    def __init__(self, master: str) -> None:
        master = master.strip().rstrip("/")
        self.url = master if "://" in master else f"http://{master}"

    def slots(self) -> Slots:
        managers = self.ask("GET", "taskmanagers")["taskmanagers"]
        sizes = [manager["slotsNumber"] for manager in managers]
        free = sum(manager["freeSlots"] for manager in managers)
        return Slots(free, sum(sizes), max(sizes, default=0))

    def run(self, jar: Path) -> "FlinkJob":
        """Start the pipeline that `jar` holds."""
        with jar.open("rb") as file:
            upload = self.ask("POST", "jars/upload", _SUBMIT_SECONDS, files={"jarfile": file})
        uploaded = f"jars/{upload['filename'].rpartition('/')[2]}"
        try:
            entry = {"entryClass": _ENTRY_CLASS}
            started = self.ask("POST", f"{uploaded}/run", _SUBMIT_SECONDS, json=entry)
        finally:
            with suppress(SsokseError):  # The job has its own copy; this one only takes up room.
                self.ask("DELETE", uploaded)
        return FlinkJob(self, started["jobid"])

    def ask(self, method: str, path: str, seconds: int = _ANSWER_SECONDS, **body: Any) -> Any:
        try:
            # Flink's own client does not use the environment's proxies either.
            response = requests.request(
                method, f"{self.url}/{path}", timeout=seconds, proxies={"no_proxy": "*"}, **body
            )
            answer = response.json()
        except requests.RequestException as error:
            raise SsokseError(
                f"--flink_master: no Flink cluster answers at {self.url} ({type(error).__name__})"
            ) from error
        if response.status_code == requests.codes.not_found and path == "jars/upload":
            raise SsokseError(
                f"the Flink cluster at {self.url} takes no jars; turn its web.submit.enable on, "
                "or run Beam's job server yourself and pass --job_endpoint"
            )
        if not response.ok:
            trace = "\n".join(answer.get("errors", [response.reason]))
            cause = trace.rpartition("Caused by: ")[2].strip().partition("\n")[0]
            raise SsokseError(f"Flink refused {method} {path}: {cause}") from RuntimeError(trace)
        return answer


class FlinkJob:
    """A running job, with the methods of Beam's `PipelineResult` that we use."""

    def __init__(self, cluster: FlinkCluster, job_id: str) -> None:
        self.id, self.page = job_id, f"{cluster.url}/#/job/running/{job_id}/overview"
        self._cluster, self._path = cluster, f"jobs/{job_id}"

    def wait_until_finish(self) -> str:
        while (state := self._state()) not in _ENDED:
            time.sleep(_POLL_SECONDS)
        if state == "FAILED":
            history = self._cluster.ask("GET", f"{self._path}/exceptions")["exceptionHistory"]
            raise RuntimeError(history["entries"][0]["stacktrace"])  # The latest comes first.
        return str(_ENDED[state])

    def cancel(self) -> None:
        self._cluster.ask("PATCH", f"{self._path}?mode=cancel")

    def metrics(self) -> MetricResults:
        found = self._cluster.ask("GET", f"{self._path}/accumulators")["user-task-accumulators"]
        return beam_private.flink_metrics({each["name"]: each["value"] for each in found})

    def _state(self) -> str:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return str(self._cluster.ask("GET", self._path)["state"])
            except SsokseError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
