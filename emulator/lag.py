"""How late packets came, against a host and a broker that take no time at all."""

import bisect
import math
from collections import Counter
from collections.abc import Mapping

from basestation.network.tree import Network
from node_agent.model import rule
from node_agent.protocol.messages import NodeTrace


def packet_lags(tree: Network, reports: Mapping[str, NodeTrace], paced: bool) -> list[float]:
    """In timesteps, for each packet whose two ends reported.

    A paced node may not start an action at T until each child has sent a stamp of at least T.
    That wait is the protocol's and not the host's, so a packet is due only when it is over.
    """
    lags: list[float] = []
    stamps: dict[int, list[int]] = {}
    due: dict[int, list[int]] = {}
    for node in reversed(range(len(tree))):
        if (report := reports.get(tree.ids[node])) is None:
            continue
        children = tree.children[node]
        for rank, seq, _, seen in report.arrivals:
            if rank < len(children) and seq < len(times := due.get(children[rank], ())):
                lags.append(max(0, seen - times[seq]) / rule.TICKS)
        sends = [action for action in report.actions if action.kind == rule.SEND]
        stamps[node] = [send.end for send in sends]
        due[node] = list(stamps[node])
        for child in children if paced else ():
            for seq, send in enumerate(sends) if due.get(child) else ():
                if send.start:
                    awaited = min(
                        bisect.bisect_left(stamps[child], send.start), len(due[child]) - 1
                    )
                    due[node][seq] = max(due[node][seq], due[child][awaited])
    return lags


class Percentiles:
    """By nearest rank, to two significant digits, in bounded memory.

    DDSketch rounds the rank down, which would hide the latest packet of a small run.
    """

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, values: list[float]) -> None:
        self._counts.update(float(f"{value:.2g}") for value in values)

    def __len__(self) -> int:
        return self._counts.total()

    def percentile(self, share: float) -> float | None:
        left = math.ceil(share * self._counts.total())
        for value in sorted(self._counts):
            if (left := left - self._counts[value]) <= 0:
                return value
        return None
