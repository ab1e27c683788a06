import pytest

from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        (tmp_path / "r.csv").write_text(text, encoding="utf-8")
        return load_inputs(load_scenario(nodes=3, readings=tmp_path / "r.csv", **flags)).table

    return read
