"""What `plan` says to improve, in a few lines."""

from collections.abc import Iterator

from basestation.common.text import shown
from basestation.planning.advice.advice import Advice
from basestation.planning.advice.whatif import LEAST_GAIN
from basestation.planning.outlook import Outlook
from basestation.reports.formatting import amount, percent
from basestation.reports.gain_text import gain_line
from basestation.runlog.schema import SECONDS

_NAMED = 3


def advice_lines(made: Outlook) -> Iterator[str]:
    if len(made.model.network) == 1:
        return
    yield from _direct(made)
    yield from _lower_bound(made)
    yield from _idling(made)
    yield from _cut_off(made)
    yield from _late(made.advice)
    yield from _upgrades(made)


def _direct(made: Outlook) -> Iterator[str]:
    if made.advice.direct_is_as_good:
        objective = made.advice.objective
        yield (
            f"For {objective}, `direct` is as good as this plan or better, so reducing on the way "
            "gains nothing here."
        )


def _lower_bound(made: Outlook) -> Iterator[str]:
    bound = made.advice.lower_bound
    if not bound or not bound.with_min_input:
        return
    any_plan, usual = map(made.model.shown, bound)
    which = "A round with the table's mean readings" if made.inputs.tables else "A round"
    line = f"{which} takes at least {any_plan} timesteps with any plan for this tree"
    yield (
        f"{line}." if usual == any_plan else f"{line}, or {usual} with no trigger below min_input."
    )


def _idling(made: Outlook) -> Iterator[str]:
    idling, usage = made.advice.idling, made.forecast and made.forecast.usage
    if not (idling and usage and idling.share > 0.5):
        return
    line = (
        f"Idling uses {percent(idling.share)} of the energy, so a plan can save at most "
        f"{percent(max(1 - idling.share, 0))}"
    )
    if idling.battery_days and usage.battery_days:
        longer = max(idling.battery_days / usage.battery_days - 1, 0)
        line += f", and add at most {longer:.1%} to the first battery's life"
    yield f"{line}."


def _cut_off(made: Outlook) -> Iterator[str]:
    points = [point for point in made.advice.weak_points if point.cut_off]
    if points:
        named = ", ".join(f"{shown(each.node)} ({each.cut_off:,})" for each in points[:_NAMED])
        known = "" if made.model.network.mesh else " Only the tree's links are known."
        yield f"The nodes whose death cuts off the most others: {named}.{known}"
    elif made.model.network.mesh:
        yield "No single death cuts off another node."


def _late(advice: Advice) -> Iterator[str]:
    late = {point.node: point.late_p99_s for point in advice.weak_points if point.late_p99_s}
    tried = ""
    if advice.adoptions_tried < advice.adoptions:
        tried = f" (tried: the {advice.adoptions_tried:,} busiest of {advice.adoptions:,} parents)"
    if late:
        worst = sorted(late, key=lambda node: -late[node])[:_NAMED]
        named = ", ".join(f"{shown(node)} (p99 {amount(late[node], SECONDS)})" for node in worst)
        more = f" and {len(late) - _NAMED:,} more" if len(late) > _NAMED else ""
        yield f"After adoption, the deadline is at risk if one of these dies: {named}{more}{tried}."
    elif advice.adoptions_tried:
        yield f"After any single death and adoption, later rounds meet the deadline{tried}."


def _upgrades(made: Outlook) -> Iterator[str]:
    advice, model = made.advice, made.model
    tried = ""
    if advice.nodes_tried < len(model.network):
        tried = f" (tried on {advice.nodes_tried:,} of {len(model.network):,} nodes)"
    if advice.gains:
        yield f"The best single upgrade, with the same roles{tried}:"
        unit = SECONDS if model.hardware else model.unit
        yield from (f"  {gain_line(gain, unit, model.scale)}" for gain in advice.gains)
    elif advice.nodes_tried:
        yield f"No single faster node or better link clearly gains {percent(LEAST_GAIN)}{tried}."
    else:
        yield "These rounds are too large to try upgrades on."
