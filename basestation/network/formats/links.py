"""Measured links, from a table or a graph file, as a mesh."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from basestation.common.text import counted, listed
from basestation.network.formats import metrics
from basestation.network.formats.link_times import read_trace, time_columns
from basestation.network.node_table import required_ids
from basestation.network.routing import Link, Mesh
from basestation.network.tree import MAX_COST
from basestation.scenario.keys import NetworkKeys
from basestation.tables.cells import folded
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

# Routing daemons print an infinite cost for a link that is down.
_DOWN = ("inf", "infinity", "infinite")


def quality_columns(table: Table, stated: str | None) -> list[int]:
    names = metrics.candidates(set(map(folded, table.names)), stated)
    return [at for name in names if (at := table.find(name)) is not None]


def read_link_table(table: Table, src_at: int, dst_at: int, keys: NetworkKeys) -> Mesh:
    ends, quality_at = [src_at, dst_at], quality_columns(table, keys.metric)
    others = [i for i, name in enumerate(table.names) if name and i not in ends]
    time_at = [i for i in time_columns(table) if i in others]
    others = [i for i in others if i not in time_at]
    if not quality_at and keys.metric != "hops" and (others or time_at or keys.metric):
        if not keys.metric or len(others) != 1:
            names = listed(table.names[i] for i in others or time_at or ends)
            raise BadInput(
                f"{table.path}: no pdr or cost column among {names}; rename one, or name the "
                'columns with `columns`, or set metric = "hops" for perfect links'
            )
        quality_at = others
    src, dst, *rest = table.read([*ends, *quality_at, *time_at], ids=ends)
    columns, times = rest[: len(quality_at)], rest[len(quality_at) :]
    links = list(zip(required_ids(src), required_ids(dst), strict=True))
    nodes = list({node: None for link in links for node in link})
    measured = metrics.Measured([1.0] * len(links), is_pdr=False)
    if columns:
        qualities = [_quality(column, keys.metric) for column in columns]
        measured = metrics.measure(table.path, qualities, keys.metric)
    mesh = build_mesh(table.path, nodes, links, measured, keys.both_ways)
    if columns and times:
        return replace(mesh, trace=read_trace(times, links, measured, keys.both_ways))
    return mesh


def build_mesh(
    path: Path,
    nodes: list[str],
    links: Sequence[Link],
    measured: metrics.Measured,
    both_ways: bool,
    owners: Mapping[str, str] | None = None,
) -> Mesh:
    """Measurements of one direction are averaged, those of total loss included.

    `owners` are the nodes of link ends that name an interface. Two nodes that are linked by several
    pairs of interfaces use the best.
    """
    samples: dict[Link, list[float]] = {}
    empty = 0
    for link, value in zip(links, measured.values, strict=True):
        if value is None:
            empty += 1
        elif link[0] != link[1]:
            samples.setdefault(link, []).append(value)
    if empty:
        log.warning(f"{path}: skipped {counted(empty, 'link')} with no value")
    if both_ways:
        samples = {(to, sender): each for (sender, to), each in samples.items()} | samples
    owner = (owners or {}).get
    cost: dict[Link, float] = {}
    for (sender, to), values in samples.items():
        mean = math.fsum(values) / len(values)
        link = owner(sender, sender), owner(to, to)
        if mean * MAX_COST >= 1 and mean <= MAX_COST and link[0] != link[1]:
            cost[link] = min(1 / mean if measured.is_pdr else mean, cost.get(link, math.inf))
    senders = {owner(sender, sender) for sender, _ in samples}
    silent = sorted({to for _, to in cost} - senders)
    one_way = [] if both_ways else [link for link in cost if link[::-1] not in samples]
    dead = {(owner(sender, sender), owner(to, to)) for sender, to in samples} - cost.keys()
    unanswered = frozenset(link for link in cost if link[::-1] in dead)
    mesh = Mesh(path, nodes, cost, silent, one_way=one_way, round_trip=not measured.is_pdr)
    return replace(mesh, unanswered=unanswered)


def _quality(column: Column, stated: str | None) -> metrics.Quality:
    is_pdr, scale = metrics.expected(column.name, stated) or metrics.ETX
    if is_pdr:
        bare = [cell.strip().removesuffix("%") for cell in column.cells]
    else:
        bare = ["" if cell.strip().lower() in _DOWN else cell for cell in column.cells]
    values = replace(column, cells=bare).numbers()
    for i, (cell, value) in enumerate(zip(column.cells, values, strict=True)):
        if not is_pdr and cell != bare[i]:
            values[i] = math.inf
        elif value and "%" in cell and scale != 100:
            values[i] = value * scale / 100
    return metrics.Quality(column.name, values, lambda i, why: column.refuse(column.cells[i], why))
