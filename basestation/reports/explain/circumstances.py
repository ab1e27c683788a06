"""What a reader must know of a round, beside its diagnosis."""

from collections.abc import Iterator

from basestation.common.text import counted, listed, shown
from basestation.reports.explain.critical_path import CriticalPath
from basestation.reports.explain.link_times import has_real_links
from basestation.reports.formatting import percent
from basestation.runlog.traces import Trace
from basestation.scenario.faults import fault_text

_NOTABLE_OVERHEAD = 0.1


def circumstances(trace: Trace, path: CriticalPath) -> Iterator[str]:
    record, times = trace.record, path.by_kind()
    if record.attempts > 1:
        earlier = (
            "retries are the time of the earlier ones, with the overhead after the root finished"
            if record.latency_s is not None
            else "a simulation does not count the time of the earlier ones"
        )
        yield f"The round took {record.attempts} attempts. The path is the last one's; {earlier}."
    if record.faults:
        yield f"Faults: {'; '.join(map(fault_text, record.faults[:5]))}."
    if record.recovered:
        yield f"{counted(record.recovered, 'lost packet')} had to be sent again."
    share = times["overhead"] / (path.length or 1)
    if has_real_links(trace):
        yield "A node counts as sending from handing a packet over until its parent has it."
    elif trace.timing == "real":
        yield "With real timing, a packet's way through the network and broker is overhead."
    elif share > _NOTABLE_OVERHEAD and not (record.faults or record.recovered):
        yield f"Overhead is {percent(share)}: the host or broker is too slow for this step_ms."
    if record.missing:
        yield f"The result lacks node {listed(record.missing, 5)}."
    if record.incomplete:
        yield f"The result lacks some samples of node {listed(record.incomplete, 5)}."
    if "untraced" in times:
        lost = shown(trace.tree.ids[path.nodes[0]])
        yield f"The trace of node {lost} was lost, so the path before it is unknown."
