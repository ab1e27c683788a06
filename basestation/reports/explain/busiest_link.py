"""The link that carried most in a round."""

from dataclasses import dataclass
from typing import Literal

from basestation.common.text import byte_size, counted, shown
from basestation.planning.model import Schedule
from basestation.reports.formatting import percent
from basestation.runlog.history import History
from basestation.runlog.traces import Trace


@dataclass(frozen=True)
class BusiestLink:
    """From `node` to its parent. It is `predicted` where a measured round counted no bytes."""

    node: str
    carried: int
    unit: Literal["bytes", "units"]
    share: float
    predicted: bool = False

    @property
    def text(self) -> str:
        load = byte_size(self.carried) if self.unit == "bytes" else counted(self.carried, "unit")
        if self.predicted:
            load += " by the model"
        share = percent(self.share)
        return f"Busiest link: from node {shown(self.node)}, {load}, {share} of all traffic"


def busiest_link(history: History, trace: Trace, made: Schedule | None) -> BusiestLink | None:
    """In bytes where the record or the model has them, and else in the units that were sent."""
    record, tree = trace.record, trace.tree
    if record.busiest_link and record.busiest_link_bytes and record.link_bytes:
        carried = record.busiest_link_bytes
        return BusiestLink(record.busiest_link, carried, "bytes", carried / record.link_bytes)
    if made and history.scenario:
        usage = made.model.usage(history.scenario, made.plan, record.number)
        if usage and usage.busiest_link:
            share = usage.busiest_link_bytes / usage.link_bytes
            return BusiestLink(usage.busiest_link, usage.busiest_link_bytes, "bytes", share, True)
    if any(node.actions is None for node in trace.nodes):
        return None
    sent = units_sent(trace)
    if not (most := max(sent)):
        return None
    return BusiestLink(tree.ids[sent.index(most)], most, "units", most / sum(sent))


def units_sent(trace: Trace) -> list[int]:
    """By node, over the link to its parent."""
    return [
        sum(action.units for action in node.actions or () if action.kind == "send")
        for node in trace.nodes
    ]
