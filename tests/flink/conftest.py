import pytest

from .. import installing
from .cluster import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    program = installing.from_a_wheel(tmp_path_factory.mktemp("installed"))
    with Cluster(tmp_path_factory.mktemp("flink"), program) as running:
        yield running
