from dataclasses import replace

import pytest

from basestation.planning.baselines import everywhere
from basestation.planning.inputs import load_inputs
from basestation.planning.model import Schedule
from basestation.planning.packing import pack_run, unpack_run
from basestation.planning.physical import standards
from basestation.planning.physical.simulation import Simulation
from basestation.planning.prepared import prepare
from basestation.reports.api import explain
from basestation.rounds.prediction.speeds import Speeds
from basestation.rounds.simulation import simulate
from basestation.scenario.loading import load_scenario
from node_agent.errors import BadInput
from node_agent.model.rule import COMPUTE, HOLD, REDUCE, RELAY, TICKS
from tests.models import predict

KEYS = {
    "nodes": 7,
    "shape": "balanced",
    "units": 1000,
    "timing": "real",
    "link_rate": "250kbit/s",
    "links": "shaped",
    "reading_s": 1e-7,
    "merge_s": 3e-6,
    "message_s": 5e-5,
    "reading_bytes": 8,
    "partial_readings": [1],
    "partial_bytes": [50],
}
WIFI = {"medium": "wifi", "link_rate": "1Mbit/s"}
WATTS = {"idle_watts": 0.1, "compute_watts": 5, "send_watts": 0.2, "receive_watts": 0.2}


def scenario(**keys):
    return load_scenario(**KEYS | keys)


def model_of(**keys):
    return load_inputs(scenario(**keys)).model


def predicted(role, **keys):
    model = model_of(**keys)
    return predict(model, everywhere(model, role))[0]


def test_a_link_takes_as_long_as_its_bytes_with_all_headers():
    done = predicted(RELAY, nodes=2, units=10_000)
    assert 1.05 * 80_000 < done.up_bytes[1] < 1.15 * 80_000
    assert done.latency_s == pytest.approx(done.up_bytes[1] * 8 / 250e3, rel=0.01)
    assert done.sending_s[1] == pytest.approx(done.up_bytes[1] * 8 / 250e3)
    assert done.receiving_s[0] == pytest.approx(done.sending_s[1])


def test_delay_counts_for_the_start_and_for_the_data_on_each_link():
    near, far = (predicted(HOLD, link_delay=delay).latency_s for delay in ("0", "100ms"))
    assert far - near == pytest.approx(0.4, rel=0.01)


@pytest.mark.parametrize(
    ("cost", "times"),
    # On a chain of three, the last node's partial is reduced three times and then finished. It
    # wakes two nodes, as its Start did. The others have reduced their own readings by then.
    [("reduce_s", 4), ("lift_s", 1), ("finish_s", 1), ("wake_s", 4)],
)
def test_fixed_costs_count_as_often_as_a_round_meets_them(cost, times):
    keys = {"nodes": 3, "shape": "chain", "jitter": 0, "link_delay": "100ms"}
    without, counted = (predicted(HOLD, **keys, **{cost: s}).latency_s for s in (0, 0.01))
    assert counted - without == pytest.approx(0.01 * times)


def test_a_reduce_of_many_partials_pays_for_each_beyond_the_second():
    # The root is still on its own readings when its six children's partials have come.
    keys = {"shape": "star", "jitter": 0, "reading_s": 1e-5, "root_slowdown": 10}
    without, counted = (predicted(HOLD, **keys, fan_in_s=s).latency_s for s in (0, 0.001))
    assert counted - without == pytest.approx(5 * 0.001 * 10)


@pytest.mark.parametrize(("keys", "take_turns"), [({}, False), (WIFI, True)])
def test_a_parents_starts_take_turns_only_on_a_radio(keys, take_turns):
    late = Simulation(model_of(**keys, shape="star")).behind_s
    assert (late[-1] > 4 * late[1]) == take_turns


@pytest.mark.parametrize(("rate", "slot_us"), [(2, 20), (6, 9), (9, 9), (11, 20), (12, 9)])
def test_a_radio_has_the_timings_of_the_standard_that_has_its_rate(rate, slot_us):
    assert standards.radio(rate * 1e6).slot_s == pytest.approx(slot_us * 1e-6)


def test_a_lossy_link_is_slower_by_its_transmissions():
    perfect, lossy = (predicted(RELAY, nodes=3, lossy=x) for x in (0, 1))
    assert lossy.latency_s / perfect.latency_s == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("units", [250, 1000])
def test_packets_that_share_messages_leave_no_link_of_a_chain_idle(units):
    done = predicted(RELAY, nodes=13, shape="chain", units=units, link_delay="6ms", period=60)
    assert done.latency_s < 1.03 * done.sending_s[1]


def test_packets_that_come_together_are_reduced_together():
    model = model_of(nodes=2, units=30, packet=10, reduce_s=0.001)
    root, leaf = model.trace(everywhere(model, RELAY)).reports
    assert len(leaf.actions) == 3
    assert [action.units for action in root.actions] == [30, 31]


def test_equal_children_send_at_the_same_instant_only_without_jitter():
    def apart_s(jitter):
        model = model_of(nodes=3, shape="star", units=10, period=60, message_s=0, jitter=jitter)
        first, second = model.trace(everywhere(model, RELAY)).reports[0].arrivals
        return (second[-1] - first[-1]) / TICKS * model.scale

    assert apart_s(0) == 0 < apart_s(0.05) < standards.TIMER_S


def test_through_one_broker_data_comes_back_down():
    direct, detour = (predicted(RELAY, hop_brokers=each) for each in (True, False))
    assert direct.down_bytes[1] < 3000 < 16_000 < detour.down_bytes[1]


def test_tls_adds_a_record_to_the_start_and_to_the_partial():
    plain, secure = (predicted(HOLD, broker=f"{way}://localhost") for way in ("mqtt", "mqtts"))
    assert secure.up_bytes[3] - plain.up_bytes[3] == 22
    assert secure.down_bytes[3] - plain.down_bytes[3] == 22


def test_only_nodes_that_hear_each_other_take_turns(tmp_path):
    path = tmp_path / "line.csv"
    path.write_text("node,x,y\n" + "".join(f"{n},{n},0\n" for n in range(12)))
    keys = {key: value for key, value in KEYS.items() if key not in ("nodes", "shape")}
    prepared = prepare(
        load_scenario(**keys | WIFI, network=path, root="0", range=1, scheduler="root-only")
    )
    model, roles = prepared.model, prepared.plan
    apart = predict(model, roles)[0]
    # A node table that has only `link_costs` has no collisions between hidden nodes.
    stored = replace(model.network, delivery=())
    politely = predict(replace(model, network=stored), roles)[0]
    together = predict(replace(model, network=replace(stored, mesh=())), roles)[0]
    assert together.latency_s > sum(together.sending_s)
    assert politely.latency_s < 0.7 * together.latency_s
    assert politely.latency_s < apart.latency_s
    assert model.scorer().predict(roles, [1])[1] == [apart]
    (tmp_path / "packed").write_bytes(pack_run(prepared))
    assert predict(unpack_run(tmp_path / "packed").model, roles) == [apart]


@pytest.mark.parametrize("role", [RELAY, REDUCE, HOLD])
@pytest.mark.parametrize("keys", [{}, WIFI, {"hop_brokers": False, "link_delay": "5ms"}])
def test_the_compiled_model_is_the_plain_one(role, keys):
    model = model_of(**keys, partial_readings=[1, 2000], partial_bytes=[50, 4000])
    roles = everywhere(model, role)
    assert model.scorer().predict(roles, [1, 2])[1] == predict(model, roles, [1, 2])


@pytest.mark.parametrize("scheduler", ["optimized", "local"])
@pytest.mark.parametrize(
    ("keys", "role"),
    [
        ({}, HOLD),
        ({"units": 1, "reading_bytes": 5000}, HOLD),
        ({"reading_s": 1e-5, "slowdown": 1000}, RELAY),
        ({"units": 10, "partial_bytes": [9000]}, RELAY),
    ],
)
def test_nodes_reduce_where_it_pays(scheduler, keys, role):
    assert set(prepare(scenario(**keys, scheduler=scheduler)).plan.roles[1:]) == {role}


def test_an_objective_is_followed_as_far_as_the_deadline_allows():
    def planned(**keys):
        prepared = prepare(scenario(reading_s=1e-5, slowdown=300, **WATTS, **keys))
        done = predict(prepared.model, prepared.plan)[0]
        return done.latency_s, sum(done.up_bytes), sum(done.computing_s)

    quickest, lightest = planned(), planned(objective="traffic")
    assert lightest[0] > 2 > quickest[0]
    assert lightest[1] < quickest[1] / 10
    assert planned(objective="traffic", deadline="2s")[0] < 2
    assert planned(objective="energy")[2] < lightest[2] / 5


def test_an_objective_is_refused_in_timesteps():
    with pytest.raises(BadInput, match="physical model"):
        prepare(load_scenario(nodes=3, objective="traffic"))


def test_a_slow_device_handles_messages_slowly_except_in_the_emulator():
    keys = {"nodes": 2, "reading_s": 0, "merge_s": 0, "slowdown": 10}
    real, emulated = (predicted(HOLD, **keys, links=x).computing_s[1] for x in ("sleeps", "shaped"))
    assert (real, emulated) == pytest.approx((2 * 5e-4, 2 * 5e-5))


def test_the_roots_slowdown_counts_once():
    keys = {"nodes": 1, "reading_s": 1e-3, "jitter": 0, "root_slowdown": 3, "c_r": 12}
    assert predicted(HOLD, **keys).latency_s == pytest.approx(3, rel=0.001)


def test_a_simulated_run_reduces_single_readings_and_can_be_explained(tmp_path):
    run = simulate(scenario(units=1, scheduler="hold-all", rounds=1), tmp_path / "run")
    (record,) = run.records
    assert record["result"]["count"] == 7
    assert record["predicted_s"] == pytest.approx(predicted(HOLD, units=1).latency_s)
    model = model_of(units=1)
    assert model.trace(everywhere(model, HOLD)).reports[-1].actions[0].kind == COMPUTE
    assert explain(tmp_path / "run").latency == pytest.approx(record["predicted_s"], rel=0.01)


def test_a_trace_is_on_its_nodes_own_clock():
    """Otherwise a real trace would show each link slower by the time of its Start."""
    model = model_of(nodes=3, shape="chain", link_delay="100ms")
    _, middle, leaf = model.trace(everywhere(model, HOLD)).reports
    assert leaf.actions[0].start / TICKS < 1
    assert (middle.arrivals[0][-1] - leaf.actions[-1].start) / TICKS == pytest.approx(200, abs=20)


@pytest.mark.parametrize(("column", "role"), [("c_n", HOLD), ("t_n", RELAY)])
def test_a_slower_node_or_link_is_found_in_the_traces(column, role):
    model = model_of(reading_s=1e-4)
    roles, speeds = everywhere(model, role), Speeds(model, "real")
    slowed = [x * (8 if i == 2 else 1) for i, x in enumerate(getattr(model.network, column))]
    real = replace(model, network=replace(model.network, **{column: tuple(slowed)}))
    for number in range(1, 5):
        reports = real.trace(roles, number).reports
        speeds.observe(
            Schedule(speeds.model, roles), number, dict(zip("0123456", reports, strict=True))
        )
    assert getattr(speeds.model.network, column) == pytest.approx(slowed, rel=0.25)
