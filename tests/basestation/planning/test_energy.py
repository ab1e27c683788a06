import pytest

from basestation.planning.energy import Power, battery_seconds, joules, power_of
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput

WATTS = {"idle_watts": 0.5, "compute_watts": 1.5, "send_watts": 2.5, "receive_watts": 1}


def test_a_node_draws_each_state_s_watts_for_its_seconds():
    power = power_of(load_scenario(**WATTS).energy)
    assert joules(power, 1, 2, 3, period=10) == 1 * 1.5 + 2 * 2.5 + 3 * 1 + 4 * 0.5
    assert battery_seconds(1, joules(Power(2, 2, 2, 2), 0, 0, 0, 10), 10) == 1800


def test_no_watts_are_made_up():
    assert power_of(load_scenario().energy) is None
    with pytest.raises(BadInput, match="needs your device's idle_watts, compute_watts"):
        power_of(load_scenario(battery_wh=10).energy)
    with pytest.raises(BadInput, match=r"send_watts = 0\.1 is below idle_watts"):
        power_of(load_scenario(**WATTS | {"send_watts": 0.1}).energy)


@pytest.mark.parametrize(("given", "seconds"), [("3s", 3), ("500ms", 0.5), ("2min", 120)])
def test_a_deadline_is_held_in_seconds(given, seconds):
    assert load_scenario(deadline=given).schedule.deadline_s == seconds


@pytest.mark.parametrize("given", [0, -1, 3000, "3000", "soon", "3 M", True, "nan"])
def test_a_deadline_must_be_a_time(given):
    with pytest.raises(BadInput, match="give a time such as"):
        load_scenario(deadline=given)
