"""`python -m benchmarks.soak_ledger [--seed N] [--storms N] [--faults N] [--keep DIR]`

It imitates hosts, for which it needs Linux, root, gcc and iproute2.
"""

import argparse
import asyncio
import os
import pickle
import random
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.namespaces import enter_namespaces
from benchmarks.soak_ledger import forgeries
from benchmarks.soak_ledger.faults import EVERY_FAULT, KILLS, Storms
from benchmarks.soak_ledger.history import Design
from benchmarks.soak_ledger.judge import COUNTED, FATES, OFFENCES, OUTSIDE, Verdict
from benchmarks.soak_ledger.site import Site
from benchmarks.targets import Targets
from emulator.children import own_children

PLAIN = Design("plain", "call", nodes=6, periods=(1.0, 0.6))
STREAM = Design("stream", "stream", nodes=6, periods=(1.0, 1.6))
LONG = Design("long", "stream", nodes=3, periods=(30.0,))
_STORMS, _FAULTS_A_STORM, _PAUSE_S = 11, 50, 0.7
_KILLS_A_STORM, _KILL_PAUSE_S = 2, 20


def compile_clocks(folder):
    library, source = folder / "clocks.so", Path(__file__).with_name("clocks.c")
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


async def soak(site, seed, storms, faults):
    striking = Storms(site, random.Random(f"{seed} {site.design.name}"))
    async with site.running():
        if site.design is LONG:
            await striking.storm(KILLS, storms * _KILLS_A_STORM, _KILL_PAUSE_S)
            return
        # The forgeries need some slots that no fault has touched.
        await site.next_rounds(3)
        await striking.calm()
        for _ in range(storms):
            await striking.storm(EVERY_FAULT, faults, _PAUSE_S)


async def soak_all(sites, seed, storms, faults):
    await asyncio.gather(*(soak(site, seed, storms, faults) for site in sites))


def run_sites(arguments):
    with own_children() as children:
        folder = children.scratch / "sites"
        folder.mkdir()
        # Hundreds of starts would each compile the source anew.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(children.scratch / "bytecode"))
        os.environ["XDG_STATE_HOME"] = str(children.scratch / "state")
        preload = compile_clocks(folder)
        designs = [each for each in (PLAIN, STREAM, LONG) if each.name in arguments.sites]
        sites = [Site(each, folder / each.name, children, preload) for each in designs]
        asyncio.run(soak_all(sites, arguments.seed, arguments.storms, arguments.faults))
        histories = [site.history for site in sites]
        if arguments.keep:
            shutil.copytree(folder, arguments.keep, ignore=shutil.ignore_patterns("card-*"))
            (arguments.keep / "histories.pickle").write_bytes(pickle.dumps(histories))
        for site in sites:
            for host in site.hosts.values():
                host.unmount()
    return histories


def report(targets, history):
    verdict, design = Verdict(history), history.design
    print(f"-- {design.name}")
    targets.note("faults", len(history.faults))
    targets.note("changes that the log has", len(history.stages[1:]))
    targets.note("slots with a record", len(verdict.final))
    targets.note("  with a late one", len({seen.line["slot"] for seen in history.late}))
    targets.note("  misdated with a hint, where no clock knew the time", len(verdict.doubtful))
    targets.note("  furthest that a reading lay outside any other", verdict.worst_date_s, "s")
    readings = sum(reading.at in history.judged for reading in history.ledger)
    targets.note("readings in the ledger", readings)
    for fate in FATES:
        targets.note(f"  {fate}", verdict.fates[fate])
    owed = readings - verdict.fates[OUTSIDE]
    targets.at_least("  share counted", 100 * verdict.fates[COUNTED] / owed, 75, "%")
    targets.note("longest catching up", max(c.until - c.since for c in history.calms), "s")
    if design == LONG:
        targets.at_least("kills that cost samples", len(verdict.kill_costs), 1)
        targets.at_most("  the most that one cost", max(verdict.kill_costs, default=0), 10, "s")
    for offence in OFFENCES:
        cases = verdict.offences[offence]
        targets.at_most(offence, len(cases), 0)
        if cases:
            print(f"    such as {str(cases[:12])[:600]}")
    if design != LONG:
        missed = forgeries.missed(history, verdict)
        targets.at_most("forged histories that the judge let pass", len(missed), 0)
        if missed:
            print(f"    {missed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--storms", type=int, default=_STORMS)
    parser.add_argument("--faults", type=int, default=_FAULTS_A_STORM, help="in each storm")
    parser.add_argument("--sites", nargs="+", default=[PLAIN.name, STREAM.name, LONG.name])
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="a new folder for the sites' files"
    )
    arguments = parser.parse_args()
    enter_namespaces("gcc")
    targets, began = Targets("Soak against the sensors' ledgers"), time.monotonic()
    histories = run_sites(arguments)
    for history in histories:
        report(targets, history)
    kinds = Counter(fault.kind for history in histories for fault in history.faults)
    print("-- all sites")
    is_full = (arguments.storms, arguments.faults) == (_STORMS, _FAULTS_A_STORM)
    targets.at_least("faults", kinds.total(), 1001 if is_full else 1)
    for kind, count in kinds.most_common():
        targets.note(f"  {kind}", count)
    targets.note("duration", time.monotonic() - began, "s")
    targets.exit()


if __name__ == "__main__":
    main()
