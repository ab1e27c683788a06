"""Measured links, from a table or a graph file, as a mesh."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from basestation.common.text import counted, listed
from basestation.network.node_table import required_ids
from basestation.network.routing import Link, Mesh
from basestation.network.tree import MAX_COST, MIN_COST
from basestation.tables.cells import folded
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

PDR = ("pdr", "prr", "delivery_probability", "delivery_ratio", "delivery", "probability")
PERCENT = ("pdr %", "prr %", "delivery %")
COST = ("cost", "etx", "weight")


def read_link_table(table: Table, src_at: int, dst_at: int, both_ways: bool) -> Mesh:
    quality_at = table.find(*PDR, *PERCENT, *COST)
    wanted = [src_at, dst_at] if quality_at is None else [src_at, dst_at, quality_at]
    src, dst, *quality = table.read(wanted, ids=wanted[:2])
    links = list(zip(required_ids(src), required_ids(dst), strict=True))
    nodes = list({node: None for link in links for node in link})
    if quality:
        is_pdr = folded(quality[0].name) not in COST
        values = _deliveries(quality[0]) if is_pdr else _costs(quality[0])
    elif others := [name for i, name in enumerate(table.names) if name and i not in wanted]:
        raise BadInput(
            f"{table.path}: no pdr or cost column among {listed(others)}; rename one, or name "
            "the columns with `columns` and leave the others' names empty for perfect links"
        )
    else:
        is_pdr, values = False, [1.0] * len(links)
    return build_mesh(table.path, nodes, zip(links, values, strict=True), is_pdr, both_ways)


def build_mesh(
    path: Path,
    nodes: list[str],
    measured: Iterable[tuple[Link, float | None]],
    is_pdr: bool,
    both_ways: bool,
) -> Mesh:
    """Measurements of one direction are averaged, those of total loss included."""
    samples: dict[Link, list[float]] = {}
    empty = 0
    for link, value in measured:
        if value is None:
            empty += 1
        elif link[0] != link[1]:
            samples.setdefault(link, []).append(value)
    if empty:
        log.warning(f"{path}: skipped {counted(empty, 'link')} with no value")
    one_way = {(to, sender): each for (sender, to), each in samples.items()}
    advice = ""
    if both_ways:
        samples = one_way | samples
    elif one_way.keys().isdisjoint(samples):
        advice = "; links go from src to dst only, unless you set both_ways = true"
    cost = {}
    for link, values in samples.items():
        mean = math.fsum(values) / len(values)
        if mean * MAX_COST >= 1 and mean <= MAX_COST:
            cost[link] = 1 / mean if is_pdr else mean
    senders = {sender for sender, _ in samples}
    silent = sorted({to for _, to in cost} - senders)
    return Mesh(path, nodes, cost, silent, advice=advice)


def _deliveries(column: Column) -> list[float | None]:
    all_percent = "percent" in folded(column.name)
    bare = replace(column, cells=[cell.strip().removesuffix("%") for cell in column.cells])
    shares: list[float | None] = []
    for cell, value in zip(column.cells, bare.numbers(), strict=True):
        share = value / 100 if value and (all_percent or "%" in cell) else value
        if share is not None and not 0 <= share <= 1:
            raise column.refuse(cell, "give 0 to 1; for percentages, name the column 'pdr %'")
        shares.append(share)
    return shares


def _costs(column: Column) -> list[float | None]:
    """Routing daemons print an infinite cost for a link that is down."""
    down = ("inf", "infinity", "infinite")
    cells = [f"{10 * MAX_COST:.0f}" if c.strip().lower() in down else c for c in column.cells]
    costs = replace(column, cells=cells).numbers()
    for cell, cost in zip(column.cells, costs, strict=True):
        if cost is not None and cost < MIN_COST:
            raise column.refuse(cell, "give the expected transmissions: 1 for a perfect link")
    return costs
