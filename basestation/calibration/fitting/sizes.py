"""Fits the counts and the bytes of readings, and the bytes of partials."""

import math
import statistics
from collections import defaultdict

import numpy as np

from basestation.calibration.fitting.contents import contents_of
from basestation.calibration.fitting.draft import Draft, Units, short
from basestation.planning.groups import NodePartials, partials_by_node
from basestation.reports.explain.replay import traced_units
from basestation.runlog.traces import Trace
from node_agent.model.partials import partial_of

# A node whose count is within this share of the usual one has no need of its own.
_ALIKE = 0.05


def made_by_node(draft: Draft, units: Units) -> list[list[NodePartials]]:
    """The partials that the model gives each node, by job."""
    jobs = draft.model(units).jobs
    return [partials_by_node(j.hardware, draft.network, j.units) for j in jobs if j.hardware]


def fit_units(draft: Draft, units: Units) -> Draft:
    """A table gives its own counts. Named jobs share one column, so each can have only a mean."""
    scenario = draft.scenario
    if scenario.readings.file:
        return draft
    for at, seen in enumerate(units):
        if draft.job(at).units_period:
            draft = draft.with_keys(units_period=scenario.run.stream_period_s)
        usual = round(statistics.fmean(seen[1:]))
        if not scenario.jobs:
            alike = all(abs(count - usual) <= _ALIKE * usual for count in seen)
            column = (usual,) * len(seen) if alike else tuple(seen)
            return draft.with_keys(units=usual).with_cells(units=column)
        own = scenario.jobs[at].get("units")
        if own is not None or not np.allclose(seen, draft.network.units, rtol=_ALIKE):
            draft = draft.with_job(at, units=usual)
    return draft


def fit_sizes(draft: Draft, traces: list[Trace]) -> Draft:
    readings = defaultdict[int, list[tuple[float, int]]](list)
    partials = defaultdict[int, list[tuple[float, float]]](list)
    for trace in traces:
        units = traced_units(trace)
        made = made_by_node(draft, units)
        last = {(each.node, each.held.job): each.held for each in contents_of(trace).reduces}
        for node, entry in enumerate(trace.nodes):
            for job, sizes in enumerate((entry.sizes or [])[: len(units)]):
                if sizes.reading and node and units[job][node]:
                    readings[job].append((sizes.reading, units[job][node]))
                if sizes.partial and (held := last.get((node, job))):
                    expected, _ = partial_of(made[job][node].points, held.readings)
                    of_a_group = held.readings / made[job][node].groups
                    partials[job].append((of_a_group, sizes.partial / expected))
    for job, seen in readings.items():
        size = statistics.fmean(*zip(*seen, strict=True))
        draft = draft.with_job(job, reading_bytes=short(size))
    for job, ratios in partials.items():
        draft = draft.with_job(job, partial_bytes=_corrected(draft, job, ratios))
    return draft


def _corrected(draft: Draft, job: int, ratios: list[tuple[float, float]]) -> tuple[float, ...]:
    """Each measured size, times the ratio that was seen for partials of about as many readings."""
    keys, nearest = draft.job(job), defaultdict[float, list[float]](list)
    assert keys.partial_readings and keys.partial_bytes
    places = np.log(keys.partial_readings)
    for readings, ratio in ratios:
        nearest[places[np.argmin(abs(places - math.log(max(readings, 1))))]].append(ratio)
    seen = sorted(nearest)
    factors = np.interp(places, seen, [statistics.fmean(nearest[place]) for place in seen])
    return tuple(map(short, factors * keys.partial_bytes))
