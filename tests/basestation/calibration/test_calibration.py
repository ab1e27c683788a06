import itertools
from dataclasses import replace

import numpy as np
import pytest

from basestation.calibration.calibrate import NEVER, calibrate, to_parameters
from basestation.calibration.check_reducer import check_reducer
from basestation.network.plan import Plan
from basestation.planning.costs.samples import sample_round
from basestation.planning.inputs import load_inputs
from basestation.planning.prepared import prepare
from basestation.scenario.loading import as_emulation, load_scenario, override
from basestation.scenario.values import bits_a_second
from node_agent.errors import BadInput
from node_agent.model.buffer import Chunk
from node_agent.model.rule import RELAY, ROOT
from node_agent.reducers.aggregator import Aggregator
from tests.support import REPOSITORY, rootward

MEASURED = {"batch": 100, "seconds": 2e-6, "reading_bytes": 9, "partial_bytes": 50}


def test_model_time_is_real_time():
    keys = to_parameters(MEASURED, 250_000, slowdown=40, root_slowdown=2)
    assert (keys["input"], keys["output"], keys["min_input"]) == (100, 6, 100)
    assert keys["c_n"] * keys["step_ms"] == pytest.approx(0.08, rel=1e-3)
    model = load_inputs(load_scenario(nodes=2, units=50, jitter=0, **keys)).model
    seconds = model.trace(Plan.of([ROOT, RELAY])).steps * keys["step_ms"] / 1000
    assert seconds == pytest.approx(50 * 72 / 250_000 + 100 * 4e-6, rel=1e-3)


def test_any_measurement_gives_a_valid_model():
    # A reading is 9 bytes. Only these batches and partials make a reduce worth its while.
    halving = {(2, 1): 1, (3, 1): 1, (3, 10): 2, (100, 1): 1, (100, 10): 2}
    for batch, partial, seconds, rate in itertools.product(
        (1, 2, 3, 100), (1, 10, 500, 10**6), (1e-8, 0.1), (10, 1e11)
    ):
        measured = MEASURED | {"batch": batch, "partial_bytes": partial, "seconds": seconds}
        keys = to_parameters(measured, rate, slowdown=100)
        job = load_inputs(load_scenario(nodes=30, **keys)).model.job
        output = halving.get((batch, partial))
        assert (job.min_input, job.output) == ((batch, output) if output else (NEVER, 1))
        assert keys["t_n"] * keys["step_ms"] == pytest.approx(72_000 / rate, rel=2e-3)


def test_the_batch_grows_until_a_reduce_halves_it():
    done = calibrate(load_scenario(nodes=50, reducer="top-k", k=300), "1Mbit/s")
    assert done.measured["batch"] == 800 and done.measured["seconds"] > 0
    job = done.scenario.job
    assert job.reading_bytes == pytest.approx(8, abs=0.1)
    sizes = dict(zip(job.partial_readings, job.partial_bytes, strict=True))
    assert [sizes[n] // 9 for n in (1, 100, 200, 400, 3200)] == [1, 100, 200, 300, 300]


@pytest.fixture(scope="module")
def calibrated():
    return calibrate(load_scenario(nodes=3, scheduler="all"), "1Mbit/s", slowdown=40).scenario


def test_links_and_slowdown_stay_live(calibrated):
    hardware = prepare(override(calibrated, link_rate="50kbit/s", slowdown=2)).model.hardware
    assert (hardware.link_bits_s, hardware.slowdown) == (50_000, 2)
    assert hardware.reading_s == calibrated.job.reading_s and hardware.message_s > 0


def test_an_emulation_sleeps_unless_its_links_are_shaped(calibrated):
    assert as_emulation(calibrated).run.timing == "paced"
    assert as_emulation(override(calibrated, links="shaped")).run.timing == "real"
    assert as_emulation(override(calibrated, timing="real")).run.timing == "real"


def test_costs_that_are_missing_or_another_reducers_predict_nothing(calibrated):
    with pytest.raises(BadInput, match="link_rate needs the reducer's costs"):
        prepare(load_scenario(nodes=3, link_rate="1Mbit/s"))
    with pytest.raises(BadInput, match="measured for 'stats', not 'top-k'"):
        prepare(override(calibrated, reducer="top-k"))
    again = calibrate(override(calibrated, reducer="top-k", k=3)).scenario
    assert prepare(again).model.hardware
    with pytest.raises(BadInput, match="other options or code of 'top-k'"):
        prepare(override(again, k=300))


def test_a_reducer_that_keeps_everything_reduces_at_the_root_only():
    done = calibrate(load_scenario(nodes=5, reducer="top-k", k=1000), "1Mbit/s")
    assert done.scenario.job.min_input == NEVER


def test_time_is_measured(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\nclass Slow:\n"
        "    def lift(self, x): time.sleep(0.002); return 1\n"
        "    def merge(self, a, b): return a + b\n"
        "    def finish(self, s): time.sleep(0.05); return s\n"
    )
    scenario = load_scenario(nodes=3, units=20, reducer=f"{tmp_path}/slow.py:Slow")
    job = calibrate(scenario, "1Mbit/s").scenario.job
    # Sleeps are never short, but a busy machine adds to the times that are taken off them.
    assert job.reduce_s + job.lift_s + 20 * job.reading_s >= 0.02
    assert job.reduce_s + job.finish_s >= 0.025


def test_partials_of_many_readings_are_sized_on_many_nodes():
    """Each node's synthetic readings have a level of their own, so they widen a sketch."""
    scenario = load_scenario(nodes=48, units=10, reducer="quantiles", accuracy=0.002)
    inputs = load_inputs(scenario)
    whole = Aggregator(inputs.reducer).reduce([Chunk.raw(sample_round(inputs))])
    job = calibrate(scenario, "1Mbit/s").scenario.job
    size = np.interp(480, job.partial_readings, job.partial_bytes)
    assert size == pytest.approx(len(whole), rel=0.1)


@pytest.mark.parametrize(
    ("text", "bits"),
    [("250kbit/s", 250e3), ("250 Kbps", 250e3), ("1.5mbit/s", 1.5e6), ("30kB/s", 240e3)],
)
def test_link_rates(text, bits):
    assert bits_a_second(text) == bits


@pytest.mark.parametrize("text", ["250", "250k", "0bit/s", "-1bit/s", "fast", "1e999bps"])
def test_a_rate_needs_a_size_and_a_unit(text):
    with pytest.raises(BadInput, match="250kbit/s"):
        calibrate(load_scenario(), text)


def test_the_written_scenario_differs_only_in_what_was_measured(tmp_path):
    source, out = REPOSITORY / "examples/readings/own-reducer.toml", tmp_path / "calibrated.toml"
    args = "calibrate", source, "--link-rate", "250kbit/s"
    rootward(*args, cwd=tmp_path)
    rootward(*args, cwd=tmp_path)
    written, given = load_scenario(out), load_scenario(source)
    assert written.run.step_ms == pytest.approx(written.job.reading_bytes * 8 / 250, rel=1e-3)
    assert "timing" not in written.explicit
    assert replace(written.readings, file=written.readings.file.resolve()) == given.readings
    assert load_inputs(written).reducer == load_inputs(given).reducer

    out.write_text(edited := out.read_text() + "# mine\n")
    assert "--force" in rootward(*args, cwd=tmp_path, status=2).stderr
    done = rootward("calibrate", out, "--link-rate", "1kbps", "--force", cwd=tmp_path, status=2)
    assert "is an input" in done.stderr and out.read_text() == edited


def live(folder, body, **keys):
    (folder / "s.py").write_text(f"def read(node):\n    {body}\n")
    return load_scenario(nodes=4, sensor=f"{folder}/s.py:read", **keys)


def test_a_live_sensor_gives_the_units_and_the_sizes(tmp_path, caplog):
    done = calibrate(live(tmp_path, "return [] if node == '0' else [7] * 700"), "1Mbit/s")
    assert done.scenario.network.units == done.measured["batch"] == 700
    assert done.measured["reading_bytes"] < 1.01 and "its sensor gave" not in caplog.text
    done = calibrate(live(tmp_path, "return [7] * 700", units=100), "1Mbit/s")
    assert done.scenario.network.units == 100
    assert "counts as 100 units, but its sensor gave 700" in caplog.text


@pytest.mark.parametrize("body", ["raise OSError('no I2C bus')", "return []"])
@pytest.mark.parametrize("command", [check_reducer, lambda scenario: calibrate(scenario, "1Mbps")])
def test_a_sensor_that_does_not_work_here_needs_units(tmp_path, caplog, body, command):
    with pytest.raises(BadInput, match="--units"):
        command(live(tmp_path, body))
    command(live(tmp_path, body, units=100))
    assert "using synthetic readings" in caplog.text


def test_a_reducer_is_checked_on_its_sensors_readings(tmp_path):
    (tmp_path / "r.py").write_text("class R:\n    lift = merge = finish = lambda _, x, y=0: 1 / x")
    found = check_reducer(live(tmp_path, "return 0", reducer=f"{tmp_path}/r.py:R")).counterexample
    assert found.readings == [0] and "ZeroDivisionError" in found.first_answer


def test_a_default_that_overrides_a_plan_is_saved(tmp_path):
    default = load_scenario().job.reducer
    rootward("plan", "--nodes=3", "--scheduler=all", "--reducer=top-k", "--out=p.csv", cwd=tmp_path)
    words = ["--network=p.csv", f"--reducer={default}", "--link-rate=1Mbit/s"]
    rootward("calibrate", *words, cwd=tmp_path)
    assert load_scenario(tmp_path / "calibrated.toml").job.reducer == default


@pytest.mark.parametrize(("user", "secret"), [("me:s3#cret@", True), ("me@", False), ("", False)])
def test_only_its_owner_can_read_a_saved_password(tmp_path, user, secret):
    url, source, out = f"mqtt://{user}127.0.0.1:1", tmp_path / "s.toml", tmp_path / "out.toml"
    source.write_text(f'[run]\nbroker = "{url}"\n')
    done = rootward(
        "calibrate", source, "--nodes=3", "--link-rate=1Mbit/s", "--out", out, cwd=tmp_path
    )
    assert out.stat().st_mode == source.stat().st_mode & ~(0o077 if secret else 0)
    assert load_scenario(out).run.broker == url
    assert ("only you" in done.stderr) == secret and "s3#cret" not in done.stdout + done.stderr


def test_a_streams_units_predict_only_their_period_but_a_service_goes_on(tmp_path, caplog):
    body = "import time\n    while True: time.sleep(0.01); yield 1.0\nread.stream = True"
    scenario = calibrate(live(tmp_path, body, period=0.2, scheduler="all"), "1Mbit/s").scenario
    longer = override(scenario, period=12)
    for command in prepare, calibrate:
        with pytest.raises(BadInput, match="multiply units by 60 "):
            command(longer)
    prepare(override(longer, units=1200, units_period=12))
    assert prepare(longer, service=True).fingerprint == prepare(scenario).fingerprint
    assert "a stream's readings in 0.2 s" in caplog.text
