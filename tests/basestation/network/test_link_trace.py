import pytest

from basestation.network.loader import load_network
from basestation.rounds.simulation import simulate
from basestation.scenario.loading import load_scenario
from emulator.emulation import emulate

# The link of `a` is perfect, then poor, and then down. On average it delivers 0.4.
ROWS = ["a,r,1", "b,r,1"], ["a,r,0.2"], ["a,r,0"]
KEYS = {"root": "r", "scheduler": "root-only", "jitter": 0, "c_r": 0}


def traced(tmp_path, name="time", times=(0, 10, 20), rows=ROWS, **keys):
    lines = [f"{at},{row}\n" for at, each in zip(times, rows, strict=True) for row in each]
    (tmp_path / "links.csv").write_text(f"{name},src,dst,pdr\n" + "".join(reversed(lines)))
    return load_scenario(network=tmp_path / "links.csv", **KEYS | keys)


def test_rounds_follow_the_trace_and_the_plan_its_average(tmp_path, caplog):
    scenario = traced(tmp_path, rounds=4)
    records = simulate(scenario, tmp_path / "run").records
    assert [record["latency_steps"] for record in records] == [100, 500, 100, 100]
    assert [record["missing"] for record in records] == [[], [], ["a"], []]
    assert records[0]["predicted_steps"] == 250
    assert "a trace of 3 times" in caplog.text and "made for its average" in caplog.text


def test_a_simulated_round_that_loses_a_link_is_late_and_says_why(tmp_path):
    rows = ["a,r,1", "b,r,1"], ["a,r,0"], ["a,r,0"]
    scenario = traced(tmp_path, rows=rows, rounds=4, step_ms=1, deadline="1s")
    records = simulate(scenario, tmp_path / "run").records
    assert [record["on_time"] for record in records] == [True, False, True, True]
    assert ["is down for 'a'" in str(record) for record in records] == [False, True, True, False]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", (0.5, 10.5, 20.5)),
        ("Timestamp", (1700000000000, 1700000010000, 1700000020000)),
        ("timestamp", (45364.5, 45364.500116, 45364.500231)),
        ("time_ms", (0, 10000, 20000)),
        ("datetime", ("2024-03-01T23:59:50", "2024-03-02 00:00:00", "2024-03-02T01:00:10+01:00")),
        ("date,time", ("2024-03-01,23:59:50", "2024-03-02,00:00:00", "2024-03-02,00:00:10")),
    ],
)
def test_with_a_period_rounds_keep_the_traces_clock(tmp_path, name, times):
    trace = load_network(traced(tmp_path, name, times)).trace
    costs = [trace.costs(number, 5)["a", "r"] for number in range(1, 8)]
    assert costs == [1, 1, 5, 5, float("inf"), float("inf"), 1]
    assert trace.rounds(5) == 6


def test_a_column_of_rounds_takes_no_notice_of_the_period(tmp_path):
    assert load_network(traced(tmp_path, "round")).trace.costs(2, 1)["a", "r"] == 5


def test_a_short_run_is_told_so(tmp_path, caplog):
    simulate(traced(tmp_path, rounds=2, period=1), tmp_path / "run")
    assert "--rounds 30" in caplog.text


def test_a_survey_with_times_is_no_trace(tmp_path, caplog):
    assert load_network(traced(tmp_path, rows=(["a,r,1"], ["b,r,1"], ["c,r,1"]))).trace is None
    assert not caplog.text


def test_times_that_cannot_be_read_leave_the_average(tmp_path, caplog):
    network = load_network(traced(tmp_path, times=("dawn", "noon", "dusk")))
    assert network.trace is None and network.t_n[1] == pytest.approx(2.5)
    assert "average is used" in caplog.text


def test_a_neighbour_adopts_the_children_of_a_node_whose_link_is_down(tmp_path):
    rows = ["a,r,1", "b,r,1", "c,a,1", "c,b,0.5"], ["a,r,1"], ["a,r,0", "c,b,0.25"]
    records = simulate(traced(tmp_path, rows=rows, rounds=3), tmp_path / "run").records
    assert records[2]["missing"] == ["a"]
    assert records[2]["latency_steps"] == 400 + 100


def test_agents_sleep_by_the_trace(tmp_path):
    scenario = traced(tmp_path, rounds=3, step_ms=0.2, patience=0.5, workers=1)
    records = emulate(scenario, tmp_path / "run").records
    assert [record["missing"] for record in records] == [[], [], ["a"]]
    assert records[1]["latency_steps"] >= 500
    assert "is down for 'a'" in records[2]["hints"][-1]


@pytest.mark.soak
@pytest.mark.parametrize("links", ["shaped", "ns3"])
def test_real_links_lose_frames_by_the_trace(tmp_path, namespaces, links):
    rows = ["a,r,1", "r,a,1"], ["a,r,0.4"], ["a,r,0"]
    keys = {"links": links, "link_rate": "1Mbit/s", "medium": "wifi", "units": 5000}
    scenario = traced(tmp_path, rows=rows, rounds=3, patience=3, **keys)
    good, poor, down = emulate(scenario, tmp_path / "run").records
    assert poor["latency_s"] > 1.3 * good["latency_s"]
    assert (poor["missing"], down["missing"]) == ([], ["a"])
