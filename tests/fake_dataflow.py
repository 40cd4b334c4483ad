"""A stand-in for the Dataflow service on loopback. It records jobs and runs none of them."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from apache_beam.portability.api import beam_runner_api_pb2
from google.cloud.dataflow_v1beta3 import Job, JobState

from .json_server import json_server


@dataclass
class Dataflow:
    staging: Path
    state: JobState
    flags: list = field(default_factory=list)
    jobs: list = field(default_factory=list)  # As posted, in the JSON of Dataflow's REST API.

    def options(self):
        """The pipeline options of the latest job."""
        return self.jobs[-1]["environment"]["sdkPipelineOptions"]["options"]

    def pipeline(self):
        """The staged graph of the latest job."""
        return beam_runner_api_pb2.Pipeline.FromString((self.staging / "pipeline.pb").read_bytes())

    def answer(self, method, path, body):
        if method == "POST":
            self.jobs.append(json.loads(body))
        elif method == "PUT":
            self.state = Job.from_json(body).requested_state
        elif not path.endswith("job-1"):
            return {}  # The job's messages or its metrics: it has none.
        return {"id": "job-1", "currentState": self.state.name}


@contextmanager
def fake_dataflow(folder, state=JobState.JOB_STATE_DONE):
    """Yield a `Dataflow`, whose flags submit a job to it and stage the job's files in `folder`."""
    dataflow = Dataflow(Path(folder) / "staging", state)
    dataflow.staging.mkdir(parents=True)
    with json_server(dataflow.answer) as port:
        dataflow.flags = [
            "--runner=DataflowRunner",
            "--project=example-project",
            "--region=europe-west1",
            f"--temp_location={Path(folder) / 'temp'}",
            f"--staging_location={dataflow.staging}",
            # Beam takes any other name, even 127.0.0.1, for the real service.
            f"--dataflow_endpoint=http://localhost:{port}",
            "--no_auth",
        ]
        yield dataflow
