import os
import re
import shutil
import subprocess
from pathlib import Path

from ssokse import Annotator

from .helpers import ROOT, SSOKSE, TICKETS, published


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial(tmp_path):
    folder = shutil.copytree(TICKETS, tmp_path / "tutorial")
    path = os.pathsep.join([str(Path(SSOKSE).parent), os.environ["PATH"]])
    script = "".join(blocks("docs/tutorial.md", "sh"))
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert not re.search(r"tensorflow|apache_beam|Warning|^[IWE]\d{4}", done.stderr, re.MULTILINE)
    assert Annotator.load(folder / "model").model_.training.labelled == 80
    assert len(published(folder / "tags")) == 24


def test_the_python_examples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert capsys.readouterr().out.startswith("[['delivery']]")
