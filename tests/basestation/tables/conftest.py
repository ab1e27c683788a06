import pytest

from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario


@pytest.fixture
def values(tmp_path):
    """The readings of a file, in rising order."""

    def values(content, **flags):
        path = tmp_path / "r.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = load_inputs(load_scenario(nodes=3, readings=path, **flags)).table
        return sorted(x for held in table.by_node.values() for xs in held.values() for x in xs)

    return values
