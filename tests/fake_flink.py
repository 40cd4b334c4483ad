"""A stand-in for Flink's REST API on loopback. It records jobs and runs none of them."""

import io
import json
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field

from .json_server import json_server


@dataclass
class Flink:
    slots: list  # Of each TaskManager.
    state: str = "FINISHED"
    trace: str = ""  # Of a failed job.
    flags: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    jar: zipfile.ZipFile | None = None

    def options(self):
        """The pipeline options of the latest job."""
        options = json.loads(self.jar.read("BEAM-PIPELINE/pipeline/pipeline-options.json"))
        return {key.split(":")[2]: value for key, value in options.items()}

    def answer(self, method, path, body):
        self.requests.append(f"{method} {path}")
        if path == "/jars/upload":
            self.jar = zipfile.ZipFile(io.BytesIO(body))  # It skips the form's own lines.
        return {
            "/taskmanagers": {
                "taskmanagers": [{"slotsNumber": n, "freeSlots": n} for n in self.slots]
            },
            "/jars/upload": {"filename": "/uploads/a.jar"},
            "/jars/a.jar/run": {"jobid": "f00d"},
            "/jobs/f00d": {"state": self.state},
            "/jobs/f00d/exceptions": {
                "exceptionHistory": {"entries": [{"stacktrace": self.trace}]}
            },
            "/jobs/f00d/accumulators": {"user-task-accumulators": []},
        }.get(path, {})


@contextmanager
def fake_flink(folder, slots=(2, 2), **job):
    """Yield a `Flink`, whose flags submit a job to it."""
    flink = Flink(list(slots), **job)
    zipfile.ZipFile(folder / "job-server.jar", "w").close()
    with json_server(flink.answer) as port:
        flink.flags = [
            "--runner=FlinkRunner",
            f"--flink_master=127.0.0.1:{port}",
            f"--flink_job_server_jar={folder / 'job-server.jar'}",
            "--environment_type=EXTERNAL",
            "--environment_config=localhost:50000",
        ]
        yield flink
