import json

import pytest

from basestation.network.loader import load_network
from basestation.scenario.loading import load_scenario


@pytest.fixture
def load(tmp_path):
    def load(text, name="n.csv", **flags):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return load_network(load_scenario(network=tmp_path / name, **flags))

    return load


def uplinks(network):
    rows = zip(network.ids, network.parent, network.t_n, strict=True)
    return {node: (network.ids[parent], t_n) for node, parent, t_n in rows if parent >= 0}
