"""A week's log at one round a second, as a report; and `explain` at 1000 nodes."""

import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from basestation.runlog.folder import LATENCY, TRACES
from basestation.runlog.logfile import Record, read_log
from benchmarks.running import ROOTWARD
from benchmarks.targets import Targets

RECORDS = 600_000
_PART_BYTES = 64 * 2**20


def timed(*args: object) -> tuple[float, str]:
    began = time.monotonic()
    done = subprocess.run([ROOTWARD, *map(str, args)], capture_output=True, text=True, check=True)
    return time.monotonic() - began, done.stdout


def week(sample: Record) -> Iterator[Record]:
    """A real record, varied: a slow drift, a long tail, outages, faults and new plans."""
    chance, start = random.Random(1), datetime.now(UTC) - timedelta(seconds=RECORDS)
    for number in range(1, RECORDS + 1):
        started = (start + timedelta(seconds=number)).isoformat(timespec="milliseconds")
        drift = 1 + number % 150_000 / 400_000
        record = sample | {
            "round": number,
            "number": number,
            "latency_s": round(sample["predicted_s"] * drift * chance.paretovariate(12), 6),
            "started_at": started.replace("+00:00", "Z"),
        }
        if number % 50_000 > 48_000:
            record |= {"status": "partial", "missing": [str(n) for n in range(7, 27)]}
            record["faults"] = [{"kind": "kill", "worker": 2, "round": number // 50_000}]
        if number % 150_000 == 0:
            record["replanned"] = {"reason": "speeds changed", "roles_changed": 4}
        if chance.random() < 2e-5:
            record |= {"status": "failed", "latency_s": 60.0, "error": "no result in 60 s"}
        yield record


def write_week(folder: Path) -> None:
    """Also as many traces as a service keeps: two full files."""
    timed("simulate", "--nodes", 1000, "--rounds", 1, "--step-ms", 0.05, "--out", folder)
    (sample,), (trace,) = read_log(folder / LATENCY), read_log(folder / TRACES)
    traces = 2 * _PART_BYTES // (folder / TRACES).stat().st_size
    numbers = range(RECORDS - 60 * (traces - 1), RECORDS + 1, 60)
    _write_log(folder / TRACES, (trace | {"round": n, "number": n} for n in numbers))
    _write_log(folder / LATENCY, week(sample))
    (folder / "run.json").write_text('{"format": 1, "kind": "basestation"}')


def _write_log(path: Path, records: Iterator[Record]) -> None:
    file, rotated = path.open("w"), 0
    for record in records:
        if file.buffer.tell() > _PART_BYTES:
            file.close()
            rotated += 1
            path.rename(path.with_stem(f"{path.stem}.{rotated:06}"))
            file = path.open("w")
        file.write(json.dumps(record, separators=(",", ":")) + "\n")
    file.close()


def main() -> None:
    targets = Targets("Reports")
    with tempfile.TemporaryDirectory() as scratch:
        folder, page = Path(scratch, "week"), Path(scratch, "week.html")
        write_week(folder)
        seconds, summary = timed("report", folder, "--html", page, "--json")
        targets.at_least("records in the summary", json.loads(summary)["rounds"], RECORDS)
        targets.at_most("report --html, a week of 1000 nodes with traces", seconds, 10, "s")
        targets.at_most("size of that page", page.stat().st_size / 1e6, 10, "MB")
        targets.note("report, summary alone", timed("report", folder)[0], "s")
        targets.note("report --csv", timed("report", folder, "--csv", f"{scratch}/w.csv")[0], "s")
        for scheduler in ("optimized", "root-only"):
            run = Path(scratch, scheduler)
            timed("simulate", "--nodes", 1000, "--scheduler", scheduler, "--out", run)
            targets.note(f"explain, 1000 nodes, {scheduler}", timed("explain", run)[0], "s")
    targets.exit()


if __name__ == "__main__":
    main()
