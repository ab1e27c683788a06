"""What the number on a link means: a share of packets delivered, or expected transmissions.

One grows with a link's quality and the other falls, so a wrong choice routes over the worst links.
The name of a column or attribute is believed only where its values bear it out.

The key `metric` is asked for if:

- a cost is under 1, all costs are 8 or more, or the median `cost` or `weight` is 16 or more;
- a `pdr` is over 1, or a `pdr %` column has no value over 1;
- the name has no fixed scale: `lqi`, `lq`, `quality`, `link_quality` or `metric`;
- two columns, such as `prr` and `etx`, disagree, and the first is not named `pdr` or `cost`;
- the values of batman-adv's `tq` do not show whether they run to 255, run to 1, or are 255 / TQ.
"""

import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from basestation.common.text import shown
from basestation.network.tree import MIN_COST
from basestation.scenario.values import LinkMetric, as_link_metric
from basestation.tables.cells import folded
from node_agent.errors import BadInput

PDR = ("pdr", "prr", "delivery_probability", "delivery_ratio", "delivery", "probability")
PERCENT = ("pdr %", "prr %", "delivery %")
COST = ("cost", "etx", "weight")
# These have a different scale from one program or radio to the next.
_UNSCALED = ("tq", "lqi", "link_quality", "quality", "lq", "metric")
_BY_NAME = {
    folded(name): as_link_metric(metric)
    for names, metric in ((PDR, "pdr"), (PERCENT, "pdr/100"), (COST, "etx"))
    for name in names
}
ETX, DELIVERY = as_link_metric("etx"), as_link_metric("pdr")
CHOICES = (
    'set [network] metric, or --metric: "etx" for expected transmissions, "pdr" for the share '
    'delivered, either with its scale, as in "etx/128", "pdr/100" or "pdr/255", or "hops" to take '
    "all links as perfect"
)
# No working mesh has a best link, or a typical one, that needs so many transmissions.
_WORST_BEST, _WORST_TYPICAL = 8, 16
# Of shares that were rounded to two decimals.
_ROUNDING = 0.011


class Quality(NamedTuple):
    """One number for each link. `refuse` gives the error for the link of that index."""

    name: str
    values: Sequence[float | None]
    refuse: Callable[[int, str], BadInput]


class Measured(NamedTuple):
    """Shares from 0 to 1 if `is_pdr`, else expected transmissions."""

    values: Sequence[float | None]
    is_pdr: bool


def candidates(names: Collection[str], stated: str | None) -> list[str]:
    """Which of these folded names may hold the quality. With more than one, they must agree."""
    if stated == "hops":
        return []
    known = [name for name in _BY_NAME if name in names]
    vague = [name for name in map(folded, _UNSCALED) if name in names]
    if stated in vague:
        return [stated]
    if stated:
        is_pdr = as_link_metric(stated).is_pdr
        known = [name for name in known if _BY_NAME[name].is_pdr == is_pdr] or known
    if known[:1] in (["pdr"], ["cost"]):
        return known[:1]
    # Graph programs give every edge a weight, whatever else it has.
    return [name for name in known if name != "weight"] or known or vague[:1]


def expected(name: str, stated: str | None) -> LinkMetric | None:
    return as_link_metric(stated) if stated else _BY_NAME.get(folded(name))


def measure(path: Path, qualities: Sequence[Quality], stated: str | None) -> Measured:
    first, *others = (_scaled(path, quality, stated) for quality in qualities)
    for other, quality in zip(others, qualities[1:], strict=True):
        pairs = zip(_shares(first), _shares(other), strict=True)
        if any(a is not None and b is not None and abs(a - b) > _ROUNDING for a, b in pairs):
            how = 'set [network] metric to "pdr" or "etx", or ' * (first.is_pdr != other.is_pdr)
            raise BadInput(
                f"{path}: {shown(qualities[0].name)} and {shown(quality.name)} disagree on the "
                f"links' quality; {how}name the one to use 'pdr' or 'cost', in a table with "
                "`columns`"
            )
    return first


def _shares(measured: Measured) -> Sequence[float | None]:
    return measured.values if measured.is_pdr else [v and 1 / v for v in measured.values]


def _scaled(path: Path, quality: Quality, stated: str | None) -> Measured:
    if stated == "tq" and all(value is None or value <= 1 for value in quality.values):
        # Maps such as Freifunk's have already divided it by 255.
        stated = "pdr"
    is_pdr, scale = as_link_metric(stated) if stated else _evident(path, quality)
    low, high = (0, scale) if is_pdr else (MIN_COST * scale, math.inf)
    for i, value in enumerate(quality.values):
        if value is not None and not low <= value <= high:
            wanted = f"0 to {scale:g}" if is_pdr else f"{scale:g} for a perfect link, or more"
            raise quality.refuse(i, f"give {wanted}, or {CHOICES}")
    return Measured([value and value / scale for value in quality.values], is_pdr)


def _evident(path: Path, quality: Quality) -> LinkMetric:
    name, metric = folded(quality.name), expected(quality.name, None)
    values = [value for value in quality.values if value is not None and value < math.inf]
    if not values:
        return metric or ETX
    least, typical, most = min(values), median_low(values), max(values)
    if name == "tq":
        metric = _of_tq(values)
    if metric is None:
        doubt = "whose scale is not known"
    elif metric == ETX and least < 1:
        at = quality.values.index(least)
        raise quality.refuse(at, f"no link takes under one transmission; {CHOICES}")
    elif metric == ETX and (least >= _WORST_BEST or (name != "etx" and typical >= _WORST_TYPICAL)):
        doubt = "too high for expected transmissions, of which a perfect link takes 1"
    elif metric.scale == 100 and 0 < most <= 1:
        doubt = "too low for percentages"
    else:
        return metric
    raise BadInput(
        f"{path}: its links have {shown(quality.name)} from {least:g} to {most:g}, {doubt}; "
        f"{CHOICES}"
    )


def _of_tq(values: list[float]) -> LinkMetric | None:
    """batman-adv counts up to 255 for a perfect link, and its vis tools print 255 / TQ."""
    if max(values) <= 1:
        return DELIVERY
    if median_low(values) >= 2 * _WORST_TYPICAL and max(values) <= 255:
        return as_link_metric("tq")
    inverted = min(values) >= 1 and any(value % 1 for value in values)
    return ETX if inverted and median_low(values) < _WORST_BEST else None
