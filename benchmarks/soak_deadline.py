"""`python -m benchmarks.soak_deadline [--minutes N] [--seed N] [--sites NAME ...] [--keep DIR]`

Emulations on shaped links meet kills, freezes and cuts under a deadline. A record's time is when
this process first sees it in the log, and its readings are judged by the sensors' own ledger.
"""

import argparse
import asyncio
import csv
import json
import math
import random
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from basestation.runlog.logfile import read_log
from benchmarks.running import ROOTWARD
from benchmarks.soak_ledger import sensor
from benchmarks.soak_ledger.history import Design, History, Interval, Reading, Seen, Start
from benchmarks.soak_ledger.judge import COUNTED, FATES, OFFENCES, Verdict, date
from benchmarks.targets import Targets
from benchmarks.testbed.measuring import skip_without_namespaces

PERIOD_S, DEADLINE_S = 1.5, 1.2
PARENTS = {"1": "0", "2": "0", "3": "1", "4": "1", "5": "2", "6": "3", "7": "3", "8": "5"}
# By site: the share of frames that each link delivers at each try, and the scheduler.
SITES = {"shaped": (1.0, "hold-all"), "lossy": (0.75, "root-only")}
# No fault strikes in the first rounds or in the last, which leave time to catch up.
_CALM_FIRST, _CALM_LAST = 4, 12
_ROUNDS_A_FAULT = 5
_DURATIONS_S = 0.2, 1.0, 3.0, 7.0
# An agent takes this long to reconnect. After a cut, TCP may also wait for as long as that lasted.
_RETURN_S = 2.5
_POLL_S = 0.01


class Strike(NamedTuple):
    kind: str
    node: str
    round: int
    at: float
    duration: float

    def __str__(self):
        return " ".join(
            [self.kind, *(f"{name}={getattr(self, name)}" for name in self._fields[1:])]
        )


def strikes_for(rounds, rng):
    """Half of them come while a round's packets are under way."""
    strikes, last = [], rounds - _CALM_LAST
    for _ in range((last - _CALM_FIRST) // _ROUNDS_A_FAULT):
        kind, node = rng.choice(["kill", "pause", "cut"]), rng.choice(list(PARENTS))
        at = round(rng.uniform(0, rng.choice([0.1, PERIOD_S])), 3)
        number = rng.randint(_CALM_FIRST, last)
        strikes.append(Strike(kind, node, number, at, rng.choice(_DURATIONS_S)))
    return strikes


def write_network(path, pdr):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerows([["id", "parent", "link_pdr"], ["0", "", ""]])
        table.writerows([node, up, json.dumps({up: pdr})] for node, up in PARENTS.items())


async def run_site(name, folder, rounds, strikes):
    """The site's history, on the wall clock."""
    pdr, scheduler = SITES[name]
    folder.mkdir()
    shutil.copy(sensor.__file__, folder)
    write_network(folder / "nodes.csv", pdr)
    flags = ["--network=nodes.csv", "--links=shaped", "--link-rate=1Mbit/s", "--out=run"]
    flags += "--sensor=sensor.py:call", "--reducer=sensor.py:Collect", "--units=1"
    flags += f"--scheduler={scheduler}", f"--period={PERIOD_S}", f"--deadline={DEADLINE_S}s"
    flags += f"--rounds={rounds}", *(f"--fault={strike}" for strike in strikes)
    history = History(Design(name, "call", len(PARENTS) + 1, (PERIOD_S,)))
    with (folder / "said").open("w") as said:
        process = await asyncio.create_subprocess_exec(
            ROOTWARD, "emulate", *flags, cwd=folder, stdout=said, stderr=said
        )
        await follow(folder / "run" / "latency.jsonl", process, history.live)
    history.said = (folder / "said").read_text()
    if len(history.live) < rounds:
        raise SystemExit(f"{name} ended early: {history.said[-2000:]}")
    complete(history, folder, strikes)
    return history


async def follow(log, process, seen):
    size = 0
    while True:
        has_ended = process.returncode is not None
        if log.exists() and log.stat().st_size > size:
            with log.open("rb") as file:
                file.seek(size)
                lines = [line for line in file if line.endswith(b"\n")]
            size += sum(map(len, lines))
            seen += (Seen(time.time(), json.loads(line)) for line in lines)
        if has_ended:
            return
        await asyncio.sleep(_POLL_S)


def complete(history, folder, strikes):
    """Add all that the ledger's judge needs."""
    ended, ahead_s = time.time(), round(sensor.true_time() - time.time())
    readings = map(Reading.of, (folder / "ledger").read_text().splitlines())
    history.ledger = sorted(
        each._replace(at=each.at - ahead_s, answered=each.answered - ahead_s) for each in readings
    )
    history.late = [Seen(ended, line) for line in read_log(folder / "run" / "late.jsonl")]
    history.dropped = [Seen(ended, line) for line in read_log(folder / "run" / "dropped.jsonl")]
    history.judged = Interval(date(history.live[1].line), date(history.live[-1].line))
    history.periods, history.calms = [(PERIOD_S, Interval(0.0))], [Interval(math.inf)]
    history.starts = {node: [Start(0.0, 0.0)] for node in ("0", *PARENTS)}
    history.kills = [(s.node, struck_at(s, history)) for s in strikes if s.kind == "kill"]


def struck_at(strike, history):
    record = history.live[strike.round - 1].line
    return date({"slot_at": record["started_at"]}) + strike.at


def way_up(node):
    return [node, *way_up(PARENTS[node])] if node in PARENTS else []


def is_healthy(node, began, strikes, history):
    """An agent's fault spoils the paths through it for one more slot, and a cut while it lasts."""
    for strike in strikes:
        at, is_cut = struck_at(strike, history), strike.kind == "cut"
        until = at + strike.duration * (1 + is_cut) + _RETURN_S
        if strike.node not in way_up(node) or at > began + DEADLINE_S or until < began:
            continue
        if strike.node == node or is_cut or at > began - PERIOD_S - _POLL_S:
            return False
    return True


def report(targets, history, strikes):
    print(f"-- {history.design.name}")
    live = history.live[_CALM_FIRST - 1 :]
    slots = live[-1].line["slot"] - live[0].line["slot"] + 1
    in_time = [r for at, r in live if at - date(r) <= DEADLINE_S and r["status"] != "failed"]
    lacked = [
        (record["slot"], node)
        for record in in_time
        for node in record["missing"]
        if is_healthy(node, date(record), strikes, history)
    ]
    healthy = sum(is_healthy(n, date(r), strikes, history) for r in in_time for n in PARENTS)
    targets.note("faults", len(strikes))
    targets.note("slots", slots)
    targets.at_least("  with a result by the deadline", 100 * len(in_time) / slots, 99, "%")
    cut_off = sum("by the deadline" in str(record.get("hints")) for record in in_time)
    targets.at_least("  with an interim result", cut_off, 1)
    targets.note("nodes with a healthy path in those slots", healthy)
    targets.at_most("  missing", len(lacked), 0)
    if lacked:
        print(f"    such as {lacked[:12]}")
    verdict = Verdict(history)
    for fate in filter(verdict.fates.get, FATES):
        targets.note(f"readings {fate}", verdict.fates[fate])
    share = 100 * verdict.fates[COUNTED] / verdict.fates.total()
    targets.at_least("  share counted", share, 99, "%")
    offences = {offence: verdict.offences[offence] for offence in OFFENCES}
    targets.at_most("offences against the ledger", sum(map(len, offences.values())), 0)
    for offence, cases in offences.items():
        if cases:
            print(f"    {offence}, such as {str(cases[:12])[:600]}")


async def run_sites(folder, rounds, strikes):
    sites = (run_site(name, folder / name, rounds, own) for name, own in strikes.items())
    return await asyncio.gather(*sites)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=4.5)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--sites", nargs="+", choices=list(SITES), default=list(SITES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the files")
    arguments = parser.parse_args()
    rounds = round(60 * arguments.minutes / PERIOD_S)
    if rounds < _CALM_FIRST + _ROUNDS_A_FAULT + _CALM_LAST:
        parser.error("--minutes leaves no time for a fault")
    skip_without_namespaces()
    targets = Targets("Soak under a deadline")
    strikes = {
        name: strikes_for(rounds, random.Random(f"{arguments.seed} {name}"))
        for name in arguments.sites
    }
    with tempfile.TemporaryDirectory() as scratch:
        histories = asyncio.run(run_sites(Path(scratch), rounds, strikes))
        if arguments.keep:
            shutil.copytree(scratch, arguments.keep)
    for history in histories:
        report(targets, history, strikes[history.design.name])
    targets.exit()


if __name__ == "__main__":
    main()
