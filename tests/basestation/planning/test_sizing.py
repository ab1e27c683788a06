import json
import re

import pytest

import rootward as api
from basestation.cli.answers import overruns, print_capacity, print_outlook
from basestation.planning.physical.accuracy import CLEAN_ERROR
from basestation.planning.physical.prediction import Prediction
from basestation.planning.prepared import prepare
from basestation.planning.sizing.forecast import Forecast
from basestation.planning.usage import usage_of
from basestation.reports.explain.explanation_text import explanation_lines
from basestation.reports.summary_text import facts
from basestation.scenario.loading import as_emulation
from emulator.brokers import with_brokers
from node_agent.errors import BadInput
from tests.support import rootward

COSTS = {"reading_s": 1e-6, "merge_s": 1e-5, "message_s": 1e-5, "reading_bytes": 8}
COSTS |= {"partial_readings": "1,1000", "partial_bytes": "50,50", "link_rate": "80kbit/s"}
WATTS = {"idle_watts": 1, "compute_watts": 3, "send_watts": 2, "receive_watts": 1.5}


def star(**keys):
    """A raw round sends 8 kB on each link, which takes 0.8 s and its headers."""
    return api.load_scenario(**COSTS | {"nodes": 3, "shape": "star", "units": 1000} | keys)


def flags(**keys):
    given = COSTS | {"nodes": 3, "units": 1000} | keys
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


def test_percentiles_and_the_share_on_time_agree():
    seconds = [n / 100 for n in range(1, 201)]
    assert Forecast.of(seconds, 1.98, None)[:4] == (1.0, 1.98, 0.99, 200)
    assert Forecast.of(seconds, 1.975, None).on_time == 0.985


@pytest.mark.parametrize(("period", "covered"), [(None, 10), (2, 4), (0, 3)])
def test_energy_covers_the_time_to_the_next_round_and_leaves_out_the_root(period, covered):
    scenario = star(period=period, battery_wh=24, scheduler="all", **WATTS)
    round_ = Prediction(3, [0, 10, 30], [0, 5, 5], [9, 1, 0], [9, 0, 1], [9, 0, 0])
    usage = usage_of(scenario, api.plan(scenario).model.network, [round_])
    assert usage[:7] == (50, "2", 35, 2 * covered + 3, covered, "1", covered + 2)
    assert usage.battery_days == pytest.approx(covered / (covered + 2))


def test_the_plan_is_set_beside_sending_everything_raw(tmp_path):
    made = api.plan(star(slowdown=2, **WATTS), tmp_path / "plan.csv", deadline="500ms")
    assert 0.8 < made.raw.p50_s < 1 and 16_000 < made.raw.usage.link_bytes < 22_000
    assert made.meets_deadline and made.raw.on_time == 0
    assert made.forecast.usage.energy_j < made.raw.usage.energy_j
    alone = api.plan(api.load_scenario(network=tmp_path / "plan.csv"))
    assert (alone.forecast, alone.raw) == (made.forecast, made.raw)


def test_traffic_is_saved_only_within_the_deadline():
    slow_nodes = star(slowdown=2000, objective="traffic")
    patient, hurried = (api.plan(slow_nodes, deadline=seconds) for seconds in ("5s", "1.5s"))
    assert (patient.expected.reducers, hurried.expected.reducers) == (2, 0)
    assert patient.meets_deadline and hurried.meets_deadline


def test_the_planner_counts_the_announcement_against_the_deadline():
    keys = {"slowdown": 2000, "objective": "traffic", "link_delay": "200ms", "period": 3}
    frugal = api.plan(star(**keys), deadline="10s")
    assert frugal.expected.reducers == 2 and frugal.forecast.wait_s > 0.4
    hurried = api.plan(star(**keys), deadline=f"{frugal.forecast.p99_s / (1 - CLEAN_ERROR) + 0.1}s")
    assert hurried.expected.reducers == 0 and hurried.meets_deadline


def test_a_tables_large_rounds_set_the_tail(tmp_path):
    rows = [f"1,{n},0.5" for n in range(10) for _ in range(2000 if n == 7 else 100)]
    (tmp_path / "r.csv").write_text("\n".join(["node,round,value", *rows]))
    keys = {"readings": tmp_path / "r.csv", "round": "round", "scheduler": "root-only"}
    made = api.plan(star(**keys), deadline="1s")
    assert made.forecast.on_time == 0.9 and made.forecast.p99_s > 1.6


def test_a_missed_deadline_is_said_and_fails(tmp_path):
    said = rootward("plan", *flags(deadline="1ms", **WATTS), cwd=tmp_path, status=1).stdout
    assert "No plan was found that meets the deadline of 1.000 ms" in said
    assert "computed from your watts, not measured" in said


def test_a_scenario_with_link_rates_is_only_told_to_calibrate():
    scenario = api.load_scenario(nodes=2, link_rate="250kbit/s", deadline="1s")
    with pytest.raises(BadInput, match="run `rootward calibrate`, and use the scenario that it"):
        api.plan(scenario)


def test_timesteps_need_a_length_for_a_deadline():
    scenario = api.load_scenario(nodes=2, scheduler="root-only", jitter=0, deadline="1s")
    with pytest.raises(BadInput, match="a deadline needs a scenario in seconds"):
        api.plan(scenario)
    assert [api.plan(api.override(scenario, step_ms=ms)).meets_deadline for ms in (1, 2)] == [1, 0]
    with pytest.raises(BadInput, match="capacity needs a scenario in seconds"):
        api.capacity(scenario)


def test_a_deadline_within_the_models_error_is_too_close_to_call(tmp_path, capsys):
    p99_s = api.plan(star()).forecast.p99_s
    deadlines = [f"{p99_s * factor:.6f}s" for factor in (0.86, 0.88, 1.17, 1.18)]
    plans = [api.plan(star(), deadline=deadline) for deadline in deadlines]
    verdicts = ["misses", "too close to call", "too close to call", "meets"]
    assert [made.as_json()["verdict"] for made in plans] == verdicts
    assert [made.meets_deadline for made in plans] == [False, False, False, True]
    rows = api.sweep(star(rounds=1), {"deadline": deadlines}, tmp_path / "sweep.csv", jobs=1)
    assert [row["verdict"] for row in rows] == verdicts
    print_outlook(plans[2], star(deadline=deadlines[2]))
    assert "too close to call whether this plan meets" in capsys.readouterr().out


@pytest.mark.parametrize("keys", [{}, {"objective": "traffic"}])
def test_the_deadline_that_plan_names_is_met_as_printed(keys, capsys):
    scenario = star(deadline="1ms", **keys)
    print_outlook(api.plan(scenario), scenario)
    named = float(re.search(r"scheduler meets is (\S+) ms", capsys.readouterr().out)[1])
    plans = (api.plan(scenario, deadline=f"{ms}ms") for ms in (named, 0.99 * named))
    assert [made.verdict for made in plans] == ["meets", "too close to call"]


def test_capacity_names_the_deadline_that_one_reading_needs(capsys):
    print_capacity(api.capacity(star(), "1ms"))
    named = re.search(r"one reading per node needs a deadline of (\S+) ms", capsys.readouterr().out)
    assert api.capacity(star(), f"{named[1]}ms").planned.readings


@pytest.mark.parametrize(("rate", "warns"), [("250kbit/s", False), ("1Mbit/s", True)])
def test_a_rate_beyond_802_15_4_gets_a_warning(rate, warns, caplog):
    api.plan(star(medium="802.15.4", link_rate=rate, units=1, scheduler="all"))
    assert ("at most 250kbit/s" in caplog.text) == warns


def test_capacity_is_where_plans_begin_to_miss():
    found = api.capacity(star(slowdown=100), "2s")
    for limits, scheduler in ((found.planned, "optimized"), (found.raw, "root-only")):
        sized = limits.readings, round(limits.readings * 1.03), round(limits.too_close_up_to * 1.03)
        plans = (
            api.plan(star(slowdown=100, units=n, scheduler=scheduler), deadline="2s") for n in sized
        )
        assert [made.verdict for made in plans] == ["meets", "too close to call", "misses"]
    assert found.planned.readings > 5 * found.raw.readings and 1 < found.raw.period_s < 1.6
    assert api.capacity(star(period=0.5), "2s").raw.readings < 625


def test_capacity_says_when_nothing_fits(tmp_path):
    done = rootward("capacity", *flags(deadline="1ms"), "--json", cwd=tmp_path, status=1)
    limits = json.loads(done.stdout)["planned"]
    assert (limits["readings"], limits["period_s"]) == (0, None)


def test_simulate_sweep_compare_and_explain_give_the_same_bytes(tmp_path):
    scenario = star(shape="chain", scheduler="root-only", jitter=0, rounds=1, **WATTS)
    run = api.simulate(scenario, tmp_path / "run")
    [record] = run.records
    rows = api.sweep(scenario, {"send_watts": [2, 4]}, tmp_path / "sweep.csv", jobs=1)
    compared = api.compare(scenario, ["root-only", "hold-all"], tmp_path / "c", trees=2, jobs=1)
    for name in ("link_bytes", "busiest_link_bytes", "energy_j"):
        assert record[name] == rows[0][name] == pytest.approx(compared.summary[0][name], rel=0.01)
    assert rows[1]["energy_j"] > rows[0]["energy_j"] and compared.unit == "seconds"
    told = api.explain(run)
    assert (told.busiest_link.node, told.busiest_link.carried) == (
        "1",
        record["busiest_link_bytes"],
    )
    assert told.shares["sending"] > 0.9
    with pytest.raises(BadInput, match="c_n has no effect"):
        api.sweep(scenario, {"c_n": [1, 2]}, tmp_path / "flat.csv")


def test_in_timesteps_the_busiest_link_counts_units(tmp_path):
    scenario = api.load_scenario(nodes=3, shape="chain", scheduler="root-only", rounds=1)
    lines = explanation_lines(api.explain(api.simulate(scenario, tmp_path / "run")))
    assert "Busiest link: from node '1', 200 units, 66.7% of all traffic" in lines


def test_a_live_sensor_is_asked_for_its_units(tmp_path):
    def planned(body, **keys):
        (tmp_path / "s.py").write_text(f"def read(node):\n    {body}\n")
        scenario = api.load_scenario(nodes=3, sensor=f"{tmp_path}/s.py:read", **keys)
        return api.plan(scenario).model.network.units

    assert planned("return [1.5] * 700") == (700,) * 3
    with pytest.raises(BadInput, match="--units"):
        planned("raise OSError('no I2C bus')")
    assert planned("raise OSError('no I2C bus')", units=40) == (40,) * 3


def test_a_flag_of_the_model_in_timesteps_is_not_passed_over_in_silence(tmp_path):
    said = rootward("simulate", *flags(c_d=4, scheduler="all", rounds=1), cwd=tmp_path).stderr
    assert "--c-d is a key of the model in timesteps" in said


def test_runs_reports_and_sweeps_say_which_rounds_met_the_deadline(tmp_path):
    rows = [f"1,{n},0.5" for n in range(4) for _ in range(2000 if n == 2 else 100)]
    (tmp_path / "r.csv").write_text("\n".join(["node,round,value", *rows]))
    keys = {"readings": tmp_path / "r.csv", "round": "round", "scheduler": "root-only"}
    said = rootward("simulate", *flags(**keys, deadline="1s"), "--out=run", cwd=tmp_path).stdout
    assert "deadline: met in 3 of 4 slots (75%): 3 complete, 0 partial" in said
    assert ("deadline", "met in 3 of 4 slots (75%): 3 complete, 0 partial") in facts(
        *api.report(tmp_path / "run")
    )
    rows = api.sweep(star(**keys), {"deadline": ["1s", "9s"]}, tmp_path / "sweep.csv", jobs=1)
    assert [row["on_time"] for row in rows] == [1, 1, 0, 1, 1, 1, 1, 1]
    with pytest.raises(BadInput, match="a deadline needs a scenario in seconds"):
        api.simulate(api.load_scenario(nodes=2, scheduler="all", deadline="1s"), tmp_path / "no")


def test_a_period_that_rounds_overrun_is_said():
    made = api.plan(star(scheduler="root-only"))
    assert "nearly all rounds overrun the period" in next(overruns(made, 0.01))
    assert not list(overruns(made, 2))


def chain(**keys):
    return star(shape="chain", nodes=4, units=100, slowdown=40, scheduler="hold-all", **keys)


def test_a_prediction_assumes_a_broker_at_each_parent_and_says_so(tmp_path):
    usual, one = (api.plan(chain(**keys)).forecast for keys in ({}, {"hop_brokers": False}))
    assert usual == api.plan(chain(hop_brokers=True)).forecast and usual.p50_s < 0.7 * one.p50_s
    assert api.plan(chain(broker="mqtt://localhost")).forecast == one
    said = rootward("simulate", *flags(scheduler="all", rounds=1), cwd=tmp_path).stderr
    assert "assumes a broker at each parent" in said


@pytest.mark.parametrize(
    "keys", [{}, {"hop_brokers": False}, {"links": "shaped"}, {"broker": "mqtt://localhost"}]
)
def test_a_table_remembers_its_brokers(tmp_path, keys):
    made = api.plan(chain(**keys), tmp_path / "plan.csv")
    table = api.load_scenario(network=tmp_path / "plan.csv")
    assert api.plan(table).forecast == made.forecast
    service = prepare(api.override(table, broker="mqtt://localhost"), service=True)
    assert not service.model.hardware.hop_brokers and not service.model.hardware.emulated


def test_an_emulation_is_predicted_for_the_brokers_that_it_has():
    assert not prepare(as_emulation(chain(timing="real"))).model.hardware.hop_brokers
    asked = prepare(as_emulation(chain(timing="real", hop_brokers=True)))
    assert asked.model.hardware.hop_brokers
    assert not with_brokers(asked, {}).model.hardware.hop_brokers


def test_capacity_claims_no_more_than_the_measured_partials_support():
    keys = {"partial_bytes": "50,100", "scheduler": "hold-all", "slowdown": 100}
    planned = api.capacity(star(**keys), "2s").planned
    assert (planned.readings, planned.capped) == (4 * 1000 // 3, True)
    assert planned.extrapolated > 10_000


def test_rounds_over_half_their_period_are_announced_and_the_deadline_counts_that():
    def expected(period, deadline=None):
        scenario = star(scheduler="root-only", link_delay="200ms", period=period)
        return api.plan(scenario, deadline=deadline).forecast

    announced, booked = expected(None), expected(60)
    assert booked.p50_s < announced.p50_s - 0.2 and booked.wait_s == announced.wait_s == 0
    assert expected(2.1 * announced.p99_s)[:2] == announced[:2]
    assert expected(4 * announced.p99_s)[:2] == booked[:2]
    busy = expected(1.9 * booked.p50_s, f"{1.2 * announced.p99_s:.3f}s")
    assert busy[:2] == announced[:2] and busy.wait_s > 0.4
    assert busy.on_time == 0 and busy.verdict != "meets"


@pytest.mark.parametrize(("period", "on_time"), [(2, False), (60, True)])
def test_a_simulated_deadline_counts_the_announcement_too(tmp_path, period, on_time):
    keys = {"scheduler": "root-only", "link_delay": "200ms", "deadline": "1.5s", "rounds": 1}
    (record,) = api.simulate(star(**keys, period=period), tmp_path / "run").records
    assert record["predicted_s"] < 1.5 and record["on_time"] == on_time


def test_a_period_holds_the_announcement_and_the_traces_too():
    scenario = star(scheduler="hold-all", link_delay="100ms", slowdown=100)
    period = api.capacity(scenario, "2s").planned.period_s
    made = api.plan(scenario)
    # The Start leads by one answer's way there and back, and the traces take another.
    assert 0.4 < (1 - CLEAN_ERROR) * period - made.forecast.p99_s < 0.8
    assert list(overruns(made, 0.99 * period)) and not list(overruns(made, 1.01 * period))
    assert 950 < api.capacity(api.override(scenario, period=period)).planned.readings < 1050


@pytest.mark.parametrize(
    ("keys", "predicted"), [({"link_rate": "1Mbit/s"}, False), ({}, True)], ids=["links", "none"]
)
def test_real_links_without_measured_costs_have_no_prediction(tmp_path, keys, predicted):
    run = {"nodes": 2, "rounds": 1, "scheduler": "all", "timing": "real", "step_ms": 0.1}
    [record] = api.emulate(api.load_scenario(**run, **keys), tmp_path / "run").records
    assert (record["predicted_s"] is not None) == predicted


def test_a_deadline_is_not_judged_without_the_tables_rates(tmp_path):
    (tmp_path / "n.csv").write_text("node,parent,rate\nr,,\na,r,1kbit/s\n")
    scenario = api.load_scenario(network=tmp_path / "n.csv", scheduler="all", step_ms=1)
    assert api.plan(scenario).forecast
    with pytest.raises(BadInput, match="the rate column needs the reducer's costs"):
        api.plan(scenario, deadline="1s")


def test_a_plan_without_its_readings_says_that_results_are_synthetic(tmp_path):
    (tmp_path / "r.csv").write_text("node,value\n1,20\n2,22\n")
    readings, table = tmp_path / "r.csv", tmp_path / "plan.csv"
    api.plan(api.load_scenario(nodes=3, scheduler="all", readings=readings), table)
    alone = api.load_scenario(network=table, rounds=1)
    [record] = api.simulate(alone, tmp_path / "alone").records
    assert "from synthetic readings" in record["hints"][0]
    [record] = api.simulate(api.override(alone, readings=readings), tmp_path / "with").records
    assert "hints" not in record and record["result"]["mean"] == 21
    for plan in (table, tmp_path / "alone" / "plan.csv"):
        with pytest.raises(BadInput, match="planned for a table of readings"):
            prepare(api.load_scenario(network=plan), service=True)


@pytest.mark.parametrize("keys", [{"step_ms": 1}, COSTS], ids=["timesteps", "physical"])
def test_a_deadline_is_judged_on_the_tables_own_rounds(tmp_path, keys):
    """Every other round is large, so even steps through the table would meet only small ones."""
    rows = "".join(f"{n},1,20\n" * (100 if n % 2 else 1) for n in range(400))
    (tmp_path / "r.csv").write_text("round,node,value\n" + rows)
    scenario = api.load_scenario(
        **keys, nodes=2, c_n=0, scheduler="root-only", readings=tmp_path / "r.csv"
    )
    made = api.plan(scenario, deadline="60ms")
    assert (made.forecast.on_time, made.meets_deadline) == (0.5, False)
