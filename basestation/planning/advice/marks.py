"""The advice as marks on the tree's picture."""

from basestation.common.text import listed, shown
from basestation.network.marks import Mark
from basestation.planning.advice.advice import Advice
from basestation.planning.usage import Usage

_MOST = 3
_UPGRADES = {
    "node": "node {} twice as fast",
    "link": "link from {} twice as fast",
    "loss": "link from {} without loss",
}


def marks_of(advice: Advice, usage: Usage | None) -> list[Mark]:
    marks = []
    if weak := [point for point in advice.weak_points[:_MOST] if point.cut_off]:
        counts = ", ".join(f"{shown(point.node)} ({point.cut_off:,})" for point in weak)
        marks.append(
            Mark("weak", [point.node for point in weak], f"its death cuts off others: {counts}")
        )
    late_s = {point.node: point.late_p99_s for point in advice.weak_points if point.late_p99_s}
    if late := sorted(late_s, key=lambda node: -late_s[node]):
        marks.append(Mark("late", late, f"deadline at risk without {listed(late, 2)}"))
    for gain in advice.gains:
        change = _UPGRADES[gain.kind].format(shown(gain.node))
        text = f"{change}: {gain.change:+.1%} {gain.objective}"
        marks.append(Mark("node" if gain.kind == "node" else "link", [gain.node], text))
    if usage and usage.battery_days and usage.worst_node is not None:
        text = f"first battery to end: {shown(usage.worst_node)}, {usage.battery_days:,.1f} days"
        marks.append(Mark("battery", [usage.worst_node], text))
    return marks
