import gc
import json
from typing import NamedTuple

import pytest
from hypothesis import settings

from beam_pipeline.cli import main
from ssokse import Annotator

from .helpers import NAMES, TRAIN, by_id, documents, labels, published, texts, write_lines

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(200_000, 50, 100)  # As the command does: TensorFlow makes each collection slow.


@pytest.fixture(autouse=True, scope="session")
def _own_cache_and_no_hub(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if request.config.option.markexpr != "hub":
            patch.setenv("HF_HUB_OFFLINE", "1")
            patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
            patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def failed(self, code, *phrases):
        """Whether it ended with this exit code and one line that holds every phrase."""
        assert self.code == code, self.err
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("ssokse: ")
        return all(str(phrase) in last for phrase in phrases) or pytest.fail(last)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        return Outcome(main(list(map(str, arguments))), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def annotator():
    return Annotator(label_names=NAMES).fit(texts(TRAIN), labels(TRAIN))


@pytest.fixture(scope="session")
def model(annotator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    annotator.save(folder)
    return folder


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file of this name, and return its path."""

    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def annotate(cli, model, output):
    """`ssokse annotate --input ...` with the example model, into `output`."""
    return lambda *rest: cli(
        "annotate", "--json", "--model", model, "--output", output, "--input", *rest
    )


@pytest.fixture
def archive(tmp_path):
    for name in "abc":
        write_lines(tmp_path / "in" / f"{name}.jsonl", documents(20, name))
    return tmp_path / "in"


@pytest.fixture
def full_run(cli, model, tmp_path):
    def run(*rest):
        assert (
            cli("annotate", "--model", model, "--output", tmp_path / "full", "--input", *rest).code
            == 0
        )
        return by_id(published(tmp_path / "full"))

    return run
