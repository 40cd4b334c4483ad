import re
import sys

import pytest

from beam_pipeline.cli import parse
from pipeline_options.commands import COMMANDS

from .helpers import command


@pytest.fixture
def listed(capsys):
    def flags(name):
        with pytest.raises(SystemExit):
            parse([name, "--help"])
        return re.findall(r"^  (--[-\w]+)", capsys.readouterr().out, re.MULTILINE)

    return flags


@pytest.mark.parametrize("name", COMMANDS)
def test_help_starts_with_the_paths_and_ends_with_the_flags_of_every_command(listed, name):
    flags = listed(name)
    assert flags[0] in ("--input", "--model")
    assert flags[-4:] == ["--json", "--quiet", "--verbose", "--settings"]


def test_everyday_flags_come_before_the_methods(listed):
    flags = listed("train")
    assert flags[:3] == ["--input", "--model", "--label-names"]
    assert flags.index("--language") < flags.index("--max-rejected") < flags.index("--lambda1")


def test_a_flag_that_a_command_does_not_use_is_not_listed_but_still_accepted(listed, tmp_path):
    assert "--keep-field" not in listed("train")
    assert "--label-field" not in listed("annotate")
    (tmp_path / "a.toml").write_text('[annotate]\nlabel_separator = "|"')
    paths = ["--model=m", "--input=i", "--output=o", f"--settings={tmp_path / 'a.toml'}"]
    assert parse(["annotate", *paths, "--label-field", "tags"]).beam == ()


@pytest.mark.parametrize("second", [["b"], ["--label-field", "b"]])
def test_several_label_fields_are_refused(cli, second):
    assert cli("train", "--label-field", "a", *second).failed(2, "use --label-columns")


def test_help_imports_neither_beam_nor_tensorflow():
    code = "from beam_pipeline.cli import main; main(['train', '--help'])"
    done = command("-X", "importtime", "-c", code, program=sys.executable)
    assert "pipeline_options.parser" in done.stderr
    assert not re.search(r"\b(apache_beam|tensorflow|numpy)\b", done.stderr)
