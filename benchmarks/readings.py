"""Time and memory to load a table of readings, at one and at ten million rows."""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

from basestation.planning.inputs import load_inputs
from basestation.scenario.loading import load_scenario
from benchmarks.targets import Targets

NODES = 250
MILLION = 1_000_000
CASES = {
    "one round": {},
    "a round for each epoch": {"round": "epoch"},
    "windows of time": {"round": "time", "window": "10min"},
}
LARGE_CASE = "a round for each epoch"


def write_table(path: Path, rows: int, separator: str = ",", mark: str = ".") -> None:
    """Values and times hardly ever repeat, which is the costly case."""
    uniform, start = random.Random(1).random, datetime(2025, 1, 1)
    with path.open("w") as file:
        file.write(separator.join(("time", "epoch", "mote", "temperature", "volts")) + "\n")
        for row in range(rows):
            when = (start + timedelta(milliseconds=120 * row)).isoformat(" ", "milliseconds")
            value = f"{15 + 10 * uniform():.7f}".replace(".", mark)
            cells = (when, str(row // NODES), str(row % NODES), value, "3")
            file.write(separator.join(cells) + "\n")


def write_other_formats(table: Path) -> dict[str, Path]:
    import pandas

    frame = pandas.read_csv(table, parse_dates=["time"])
    paths = {"Parquet": table.with_suffix(".parquet"), "JSON lines": table.with_suffix(".jsonl")}
    frame.to_parquet(paths["Parquet"])
    frame.to_json(paths["JSON lines"], orient="records", lines=True, date_format="iso")
    return paths


def load_here(path: str, flags: dict[str, str]) -> None:
    scenario = load_scenario(nodes=NODES, readings=path, node="mote", value="temperature", **flags)
    start = time.perf_counter()
    table = load_inputs(scenario).table
    seconds = time.perf_counter() - start
    assert table is not None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([table.sizes.total(), seconds, megabytes]))


def load(path: Path, rows: int, flags: dict[str, str]) -> tuple[float, float]:
    """Seconds and peak megabytes, in a fresh process."""
    command = [sys.executable, "-m", "benchmarks.readings", str(path), json.dumps(flags)]
    loaded, seconds, megabytes = json.loads(subprocess.check_output(command))
    assert loaded == rows
    return seconds, megabytes


def main() -> None:
    targets = Targets("Loading readings")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "readings.csv")
        write_table(path, MILLION)
        costs = {name: load(path, MILLION, flags) for name, flags in CASES.items()}
        # A child inherits this process's peak memory, so pandas must not run here.
        with ProcessPoolExecutor(1) as apart:
            others = apart.submit(write_other_formats, path).result()
        for name, other in others.items():
            seconds, megabytes = load(other, MILLION, {})
            targets.note(f"1 million rows, {name}: time", seconds, "s")
            targets.at_most(f"1 million rows, {name}: peak memory", megabytes, 1000, "MB")
        write_table(path, MILLION, ";", ",")
        costs["decimal commas"] = load(path, MILLION, {})
        for name, (seconds, megabytes) in costs.items():
            targets.at_most(f"1 million rows, {name}: time", seconds, 10, "s")
            targets.at_most(f"1 million rows, {name}: peak memory", megabytes, 1000, "MB")
        write_table(path, 10 * MILLION)
        seconds, megabytes = load(path, 10 * MILLION, CASES[LARGE_CASE])
    targets.at_most(f"10 million rows, {LARGE_CASE}: time", seconds, 100, "s")
    targets.at_most(f"10 million rows, {LARGE_CASE}: peak memory", megabytes, 10_000, "MB")
    targets.note("10 million rows against 1 million: time", seconds / costs[LARGE_CASE][0], "x")
    targets.note("10 million rows against 1 million: memory", megabytes / costs[LARGE_CASE][1], "x")
    targets.exit()


if __name__ == "__main__":
    if sys.argv[1:]:
        load_here(sys.argv[1], json.loads(sys.argv[2]))
    else:
        main()
