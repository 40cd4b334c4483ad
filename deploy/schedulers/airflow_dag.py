"""Tags new documents on Dataflow every night. Copy it into Airflow's DAGs folder."""

# mypy: allow-untyped-decorators

import subprocess
from datetime import UTC, datetime, timedelta

try:
    from airflow.sdk import dag, task
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # Before Airflow 3.2.
    from airflow.decorators import dag, task
    from airflow.exceptions import AirflowFailException

# ssokse has a virtual environment of its own, so that its pins and Airflow's never meet.
COMMAND = [
    "/opt/ssokse/bin/ssokse",
    "annotate",
    "--model=gs://example-bucket/model",
    "--input=gs://example-bucket/documents/",
    "--output=gs://example-bucket/tags",
    "--incremental",
    "--json",
    "--runner=DataflowRunner",
    "--project=example-project",
    "--region=europe-west1",
    "--temp_location=gs://example-bucket/temp",
    # Dataflow refuses a second active job of one name, which keeps a retry off a live job.
    "--job_name=ssokse-annotate",
]

# A wrong flag, bad data or a failed gate would only fail again.
FINAL_EXIT_CODES = (2, 3, 4)


@dag(
    schedule="15 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,  # One incremental run makes up for any number of missed nights.
    max_active_runs=1,
)
def ssokse_annotate() -> None:
    @task(retries=2, retry_delay=timedelta(minutes=15))
    def annotate() -> str:
        """Return the run's JSON summary, for later tasks to read."""
        run = subprocess.run(COMMAND, stdout=subprocess.PIPE, text=True, check=False)
        if run.returncode in FINAL_EXIT_CODES:
            raise AirflowFailException(f"ssokse exited with code {run.returncode}")
        run.check_returncode()
        return run.stdout

    annotate()


ssokse_annotate()
