"""What a sweep takes a measurement to depend on, held against the measurements themselves."""

import contextlib

import pytest

from basestation.scenario.keys import KEYS
from basestation.scenario.loading import load_scenario, override
from emulator.experiments.points import make_points, measure
from emulator.experiments.sweep.effects import check_effects
from node_agent.errors import BadInput

MESH = {"nodes": 9, "shape": "mesh", "degree": 5, "rounds": 3, "scheduler": "hold-all"}
FAULTS = {"faults": ["kill node=1 at=0.05 duration=2", "slow node=2 factor=9"], "step_ms": 1}
PHYSICAL = {
    **{"link_rate": "100kbit/s", "reading_s": 1e-3, "merge_s": 1e-4, "message_s": 1e-4},
    **{"reading_bytes": 8, "partial_readings": 1, "partial_bytes": 900},
    **{"idle_watts": 0.1, "compute_watts": 1, "send_watts": 1, "receive_watts": 1},
}
# Each key gets the first of these that it takes.
VALUES = (0.5, 2, 7, True, False, "wifi", "traffic", "free", "shaped", "1Mbit/s", "5ms", "top-k")


def with_another_value(base, key):
    for value in VALUES:
        with contextlib.suppress(BadInput):
            if (other := override(base, **{key.flags[0]: value})) != base:
                return other
    return None


def is_refused(name, scenarios):
    try:
        check_effects({name: [0, 1]}, [{name: 0}, {name: 1}], scenarios, emulate=False)
    except BadInput:
        return True
    return False


@pytest.mark.parametrize("keys", [{}, FAULTS, PHYSICAL], ids=["paper", "faults", "physical"])
def test_no_key_that_changes_a_simulation_is_refused_as_idle(keys):
    base = load_scenario(**MESH | keys)
    others = {key.flags[0]: with_another_value(base, key) for key in KEYS}
    idle = [name for name, other in others.items() if other and is_refused(name, [base, other])]
    assert {"log_mb", "workers"} < set(idle)
    usual, *results = map(measure, make_points([base, *map(others.get, idle)], None))
    assert usual.rows
    assert [name for name, result in zip(idle, results, strict=True) if result != usual] == []
