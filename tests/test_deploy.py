"""Checks the files in deploy/ as far as can be done without Docker, a cluster or a network."""

import ast
import json
import re
import runpy
import shlex
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from ssokse import errors

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
TEMPLATE = DEPLOY / "flex_template"
SCHEDULERS = DEPLOY / "schedulers"
NIGHTLY = "15 2 * * *"
FINAL_EXIT_CODES = [
    error.exit_code for error in (errors.UsageError, errors.DataError, errors.GateError)
]
PARAMETERS = {
    "model": "gs://bucket/model",
    "input": "gs://bucket/a.jsonl,gs://bucket/b/*",
    "output": "gs://bucket/tags",
    "sdk_container_image": "registry.example.com/ssokse-worker:1",
    "incremental": "true",
    "all_scores": "true",
    "settings": "/template/settings.toml",
}


def parse(argv):
    from beam_pipeline import cli

    cli.parse(argv)


def check_nightly_command(program, *argv):
    assert Path(program).name == "ssokse"
    assert "--incremental" in argv
    parse(list(argv))


def instructions(dockerfile):
    lines = dockerfile.read_text().replace("\\\n", " ").splitlines()
    return [shlex.split(line) for line in lines if line and not line.startswith("#")]


def launcher_command(parameters, *flags):
    command = runpy.run_path(str(TEMPLATE / "launcher.py"))["command"]
    return command([*(f"--{name}={value}" for name, value in parameters.items()), *flags])


def dag_constant(name):
    module = ast.parse((SCHEDULERS / "airflow_dag.py").read_text())
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    return next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == name)


def test_worker_image_has_our_beam_and_keeps_its_entry_point():
    steps = instructions(DEPLOY / "Dockerfile")
    python = (ROOT / ".python-version").read_text().strip()
    image = f"apache/beam_python${{PYTHON}}_sdk:{metadata.version('apache-beam')}"
    assert steps[:2] == [["ARG", f"PYTHON={python}"], ["FROM", image]]
    assert "ENTRYPOINT" not in [step[0] for step in steps]


def test_worker_image_is_given_what_it_installs():
    kept = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    for name in {*packages, "setup.py", "constraints.txt"}:
        assert name in kept
        assert (ROOT / name).exists()
    extras = re.search(r"ARG EXTRAS=(.+)", (DEPLOY / "Dockerfile").read_text())[1].split(",")
    assert set(extras) <= set(metadata.metadata("ssokse").get_all("Provides-Extra"))


def test_only_a_workers_install_goes_without_tensorflow(monkeypatch):
    def installed(**machine):
        arguments = {}
        monkeypatch.setattr("setuptools.setup", lambda **given: arguments.update(given))
        runpy.run_path(str(ROOT / "setup.py"))
        required = map(Requirement, arguments["install_requires"])
        return {each.name for each in required if not each.marker or each.marker.evaluate(machine)}

    older = {"python_version": "3.13", "platform_system": "Linux", "platform_machine": "x86_64"}
    usual = installed(**older)
    assert usual - installed(**older | {"platform_machine": "aarch64"}) == {"tensorflow-transform"}
    assert "tensorflow" in installed(python_version="3.14")
    (install,) = (step for step in instructions(DEPLOY / "Dockerfile") if step[0] == "RUN")
    monkeypatch.setenv(*install[1].split("="))
    assert usual - installed(**older) == {"tensorflow", "tensorflow-transform"}


def test_template_image_runs_the_launcher_that_it_copies():
    steps = instructions(TEMPLATE / "Dockerfile")
    copies = {step[-2]: step[-1] for step in steps if step[0] == "COPY"}
    assert ["ENV", f"FLEX_TEMPLATE_PYTHON_PY_FILE={copies['launcher.py']}"] in steps
    assert steps[-1][0] == "ENTRYPOINT"
    assert steps[-1][1].strip("[]") in copies.values()


def test_template_metadata_fits_the_api_and_accepts_the_parameters():
    from google.cloud.dataflow_v1beta3 import TemplateMetadata

    declared = TemplateMetadata.from_json((TEMPLATE / "metadata.json").read_text()).parameters
    assert {parameter.name for parameter in declared} == set(PARAMETERS)
    for parameter in declared:
        (pattern,) = parameter.regexes
        assert re.fullmatch(pattern, PARAMETERS[parameter.name])
        assert not re.fullmatch(pattern, "relative/path")


def test_launcher_translates_parameters_and_passes_the_rest_on():
    assert launcher_command(PARAMETERS | {"all_scores": "false"}, "--runner=DataflowRunner") == [
        *("annotate", "--input", "gs://bucket/a.jsonl", "gs://bucket/b/*", "--incremental"),
        *("--model=gs://bucket/model", "--output=gs://bucket/tags"),
        "--sdk_container_image=registry.example.com/ssokse-worker:1",
        *("--settings=/template/settings.toml", "--runner=DataflowRunner"),
    ]


@pytest.mark.parametrize("optional", [False, True])
def test_launcher_builds_a_valid_command(optional, tmp_path):
    (tmp_path / "settings.toml").touch()
    values = PARAMETERS | {"settings": tmp_path / "settings.toml"}
    declared = json.loads((TEMPLATE / "metadata.json").read_text())["parameters"]
    names = [each["name"] for each in declared if optional or not each.get("isOptional")]
    flags = ["--runner=DataflowRunner", "--template_location=gs://bucket/job"]
    parse(launcher_command({name: values[name] for name in names}, *flags))


def test_crontab():
    (line,) = re.findall(r"^\d.*", (SCHEDULERS / "crontab").read_text(), re.MULTILINE)
    assert line.startswith(NIGHTLY)
    assert "%" not in line  # cron reads it as a line break.
    check_nightly_command(*shlex.split(line.removeprefix(NIGHTLY).split(">>")[0]))


def test_kubernetes_cronjob():
    cronjob = yaml.safe_load((SCHEDULERS / "cronjob.yaml").read_text())["spec"]
    assert (cronjob["schedule"], cronjob["concurrencyPolicy"]) == (NIGHTLY, "Forbid")
    job = cronjob["jobTemplate"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    (rule,) = job["podFailurePolicy"]["rules"]
    assert rule["onExitCodes"]["values"] == FINAL_EXIT_CODES
    assert rule["onExitCodes"]["containerName"] == container["name"]
    check_nightly_command(*container["command"], *container["args"])


def test_airflow_dag():
    assert list(dag_constant("FINAL_EXIT_CODES")) == FINAL_EXIT_CODES
    check_nightly_command(*dag_constant("COMMAND"))
