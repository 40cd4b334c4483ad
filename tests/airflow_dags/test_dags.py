"""Loads the example DAGs in a real Airflow. `make test-airflow` gives it its own environment."""

import runpy
import subprocess
from pathlib import Path

import pytest

SCHEDULERS = Path(__file__).parents[2] / "deploy" / "schedulers"


@pytest.fixture(autouse=True)
def airflow_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path_factory.getbasetemp() / "airflow"))


@pytest.mark.parametrize("path", sorted(SCHEDULERS.glob("*.py")), ids=lambda path: path.name)
def test_every_dag_imports(path):
    assert "dag" in runpy.run_path(str(path))


@pytest.mark.parametrize(
    ("code", "raised"), [(1, "CalledProcessError"), (3, "AirflowFailException")]
)
def test_only_a_failure_that_may_pass_is_retried(code, raised, monkeypatch):
    dag = runpy.run_path(str(SCHEDULERS / "airflow_dag.py"))["ssokse_annotate"]()
    (task,) = dag.tasks
    assert (dag.max_active_runs, task.retries) == (1, 2)
    monkeypatch.setattr(
        subprocess, "run", lambda line, **_: subprocess.CompletedProcess(line, code)
    )
    with pytest.raises(Exception) as failure:
        task.python_callable()
    assert failure.typename == raised
