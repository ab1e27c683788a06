import pytest

from tests.basestation.rounds.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, start, mosquitto):
    return Cluster(tmp_path, start, mosquitto())
