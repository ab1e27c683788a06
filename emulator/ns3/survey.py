"""Measures a link table in ns-3 as one would on a site: each radio in turn broadcasts."""

import itertools
import subprocess
from collections.abc import Sequence

from emulator.ns3.air import Air, Pair
from emulator.ns3.program import channel_program


def survey(air: Air, ids: Sequence[str], probes: int, seed: int) -> dict[Pair, float]:
    """The share of full frames that arrives, for each sender and receiver that is ever heard."""
    paths = (
        f"{a} {b} {air.loss_db((ids[a], ids[b]))} 0\n"
        for a, b in itertools.permutations(range(len(ids)), 2)
    )
    site = air.heading(ids, seed) + "".join(paths)
    command = [str(channel_program()), "/dev/stdin", "survey", str(probes)]
    counts = subprocess.check_output(command, input=site, text=True)
    rows = (map(int, line.split()) for line in counts.splitlines())
    return {(ids[sender], ids[receiver]): frames / probes for sender, receiver, frames in rows}
