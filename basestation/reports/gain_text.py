"""A simulated change in one line, as `plan` and `explain` print it."""

from basestation.common.text import shown
from basestation.planning.advice.whatif import Gain
from basestation.reports.formatting import amount


def gain_line(gain: Gain, unit: str, scale: float = 1.0) -> str:
    """The gain's latencies, times `scale`, are in `unit`."""
    for_job = f" for {gain.job}" if gain.job else ""
    change = {
        "role": f"give node {shown(gain.node)} the role {gain.role}{for_job}",
        "node": f"make node {shown(gain.node)} compute twice as fast",
        "link": f"make the link from node {shown(gain.node)} twice as fast",
        "loss": f"make the link from node {shown(gain.node)} lose no frames",
    }[gain.kind]
    before, after = amount(gain.before * scale, unit), amount(gain.after * scale, unit)
    if gain.objective == "latency":
        return f"{gain.change:>+6.1%}  {change}: {before} to {after}"
    return f"{gain.change:>+6.1%} {gain.objective}  {change}: latency {before} to {after}"
