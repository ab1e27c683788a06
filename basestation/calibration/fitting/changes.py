"""Tells what a fit has changed, and what its runs could not show."""

import math
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from basestation.calibration.fitting.draft import Draft, Units
from basestation.calibration.fitting.sizes import made_by_node
from basestation.common.text import byte_size, listed, shown
from basestation.scenario.job_list import each_job
from node_agent.model.partials import partial_of

# Smaller changes are not listed: as a factor, and for a delay also in seconds.
_LEAST, _LEAST_S = 1.1, 0.001
# A node or link that is this much slower than the others, and than it was said to be, stands out.
_SLOW = 1.5


class Change(NamedTuple):
    """`node` is None for a change to all. A link goes by the node at its lower end.

    A node or a link `stands_out` if the fit has found it much slower than the others.
    """

    part: Literal["link", "node", "job"]
    node: str | None
    quantity: str
    before: float
    after: float
    text: str
    stands_out: bool = False

    @property
    def size(self) -> float:
        """As the logarithm of a factor."""
        floor = {"delay_s": 10 * _LEAST_S, "loss": 0.02}.get(self.quantity, 1e-12)
        return abs(math.log((self.after + floor) / (self.before + floor)))


def ranked(changes: list[Change]) -> list[Change]:
    listed = [change for change in changes if change.size > math.log(_LEAST)]
    return sorted(listed, key=lambda change: (not change.stands_out, -change.size))


def link_changes(
    start: Draft, fitted: Draft, own: Collection[int], lost: dict[int, float]
) -> Iterator[Change]:
    ids = fitted.network.ids
    links = range(1, len(ids))
    before, after = _rates(start), _rates(fitted)
    carried_before, carried = _carried(start), _carried(fitted)
    usual = _middle([i for i in links if i not in own], before, after)
    if usual:
        verb = "radios carry as if at" if fitted.hardware.shared else "links carry"
        text = f"the {verb} {_rate(after[usual])}, not {_rate(before[usual])}"
        yield Change("link", None, "bits_s", before[usual], after[usual], text)
    for i in own:
        old, new = before[i], after[i]
        text = f"the link from {shown(ids[i])} carries {_rate(new)}, not {_rate(old)}"
        expected = old * (after[usual] / before[usual] if usual else 1.0)
        if not 1 / _LEAST < new / expected < _LEAST:
            # What a link has newly been found to lose counts against it too.
            is_slow = new * carried[i] < expected * carried_before[i] / _SLOW
            if is_slow and usual and new > old / _SLOW:
                text = f"the link from {shown(ids[i])} carries only {_rate(new)}"
                old = expected
            yield Change("link", ids[i], "bits_s", old, new, text, is_slow)
    old, new = start.scenario.network.link_delay_s, fitted.scenario.network.link_delay_s
    yield Change("link", None, "delay_s", old, new, f"the links' delay is {_delays(old, new)}")
    was, now = start.hardware, fitted.hardware
    for i in links:
        if fitted.network.row(i).delay is not None:
            old, new = was.delay_s(start.network, i), now.delay_s(fitted.network, i)
            if abs(new - now.link_delay_s) > _LEAST_S:
                text = f"the link from {shown(ids[i])} has a delay of {_delays(old, new)}"
                yield Change("link", ids[i], "delay_s", old, new, text)
    for i, share in lost.items():
        text = f"the link from {shown(ids[i])} loses {share:.1%} of its segments"
        yield Change("link", ids[i], "loss", 0.0, share, text)


def node_changes(start: Draft, fitted: Draft, own: Collection[int]) -> Iterator[Change]:
    ids, was, now = fitted.network.ids, start.hardware, fitted.hardware
    text = f"the nodes' slowdown is {now.slowdown:.3g}, not {was.slowdown:.3g}"
    yield Change("node", None, "slowdown", was.slowdown, now.slowdown, text)
    for i in (0, *own):
        old, new = was.slowness(start.network, i), now.slowness(fitted.network, i)
        text = f"{'node' if i else 'the root'} {shown(ids[i])} has a slowdown of {new:.3g}"
        expected = old * now.slowdown / was.slowdown
        is_slow = i > 0 and new > _SLOW * expected
        if is_slow and new < _SLOW * old:
            old, text = expected, f"{text}, far above the others'"
        else:
            text = f"{text}, not {old:.3g}"
        yield Change("node", ids[i], "slowdown", old, new, text, is_slow)


def job_changes(start: Draft, fitted: Draft, units: Units) -> Iterator[Change]:
    made = [made_by_node(each, units) for each in (start, fitted)]
    for at, job in enumerate(each_job(fitted.scenario)):
        of = f" of job {job.name!r}" if job.name else ""
        old, new = (_mean_units(each, at) for each in (start, fitted))
        text = f"a node has {new:,.0f} readings{of}, not {old:,.0f}"
        yield Change("job", None, "units", old, new, text)
        old, new = (each.job(at).reading_bytes or 0.0 for each in (start, fitted))
        text = f"a reading{of} takes {new:,.1f} bytes, not {old:,.1f}"
        yield Change("job", None, "reading_bytes", old, new, text)
        old, new = (partial_of(each[at][0].points, sum(units[at]))[0] for each in made)
        text = f"a whole round's partial{of} takes {byte_size(new)}, not {byte_size(old)}"
        yield Change("job", None, "partial_bytes", old, new, text)


def not_shown(ids: tuple[str, ...], what: str, why: str, seen: Collection[int]) -> Iterator[str]:
    """`what` is said of nodes below the root, as in "the speed of"."""
    lacking = [node for i, node in enumerate(ids) if i and i not in seen]
    if len(lacking) == len(ids) - 1:
        yield f"{what} any node below the root ({why})"
    elif lacking:
        yield f"{what} {listed(lacking, 5)} ({why})"


def _mean_units(draft: Draft, at: int) -> float:
    own, column = each_job(draft.scenario)[at].get("units"), draft.network.units[1:]
    return float(sum(column) / len(column) if own is None else own)


def _rates(draft: Draft) -> list[float]:
    """Each link's rate as the files give it. Radios are fitted by their t_n, so there it counts."""
    network, hardware, rates = draft.network, draft.hardware, [0.0]
    for i in range(1, len(network)):
        share = hardware.t_n / network.lossless_t_n[i] if hardware.shared else 1.0
        rates.append(hardware.bits_s(network, i) * share)
    return rates


def _carried(draft: Draft) -> list[float]:
    """The share of each separate link's rate that its further tries leave."""
    pdr, shares = draft.network.link_pdr, [1.0]
    for i, parent in enumerate(draft.network.parent[1:], 1):
        shares.append(pdr[i].get(parent, 1.0) * pdr[parent].get(i, 1.0))
    return [1.0] * len(shares) if draft.hardware.shared else shares


def _middle(links: list[int], before: list[float], after: list[float]) -> int | None:
    by_rate = sorted(links, key=lambda i: (after[i], before[i]))
    return by_rate[len(links) // 2] if links else None


def _rate(bits_s: float) -> str:
    unit, size = ("Mbit/s", 1e6) if bits_s >= 999_500 else ("kbit/s", 1e3)
    return f"{float(f'{bits_s / size:.3g}'):g} {unit}"


def _delays(old: float, new: float) -> str:
    return f"{new * 1000:.1f} ms, not {old * 1000:.1f} ms"
