"""Reads and writes a table of nodes and their parents, whose cells override the scenario."""

import json
import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from basestation.common.text import listed, shown
from basestation.common.writing import write_verbatim_csv
from basestation.network import mesh_columns
from basestation.network.plan import JobPlan
from basestation.network.tree import MAINS, Network, NodeRow, build_network
from basestation.scenario import planned
from basestation.scenario.keys import KEYS, MAX_NODES, NetworkKeys
from basestation.scenario.network_file import read_planned
from basestation.scenario.values import bits_a_second, delay_seconds, number, whole
from basestation.tables.cells import as_id, folded, is_missing, protect_id
from basestation.tables.columns import Column
from basestation.tables.reader import Table
from node_agent.errors import BadInput
from node_agent.model.rule import HOLD, MAX_UNITS, REDUCE, RELAY, ROLE_NAMES, ROOT
from node_agent.mqtt.broker import parse_broker

log = logging.getLogger("rootward")

# Columns that are near to these are common (`relay`, `rates`), and are not taken for typing errors.
_OF_LINK = ("rate", "delay")
_NO_CLEAR_UNIT = re.compile(r"\s*\d[\d\s.,e+-]*([kmg]?(b\S*)?)\s*", re.IGNORECASE)
OPTIONAL = ("role", "c_n", "t_n", "units", "broker", *_OF_LINK, "unreachable", planned.COLUMN)

# These are part of a plan, so they count only beside a column of roles.
TUNING = {"trigger": whole(1, MAX_UNITS), "flush": number(0, 1e10)}

# A named job's columns of a plan are these, a colon and its name.
_OF_JOB = re.compile(r"(role|trigger|flush):\s*(.*)", re.IGNORECASE)

_ROLES = {"relay": RELAY, "reduce": REDUCE, "hold": HOLD}
_KEYS = {key.name: key for key in KEYS if key.table in ("network", "energy")}
_ON_MAINS = ("mains", "none")


def read_node_table(
    table: Table, node_at: int, parent_at: int, keys: NetworkKeys, labels: Sequence[int] = ()
) -> Network:
    """`labels` are the columns that the caller reads."""
    known = (
        *OPTIONAL,
        "pruned",
        "battery_wh",
        *mesh_columns.NAMES,
        *(() if table.find("role") is None else TUNING),
    )
    present = {name: at for name in known if (at := table.find(name)) is not None}
    of_jobs = {name: at for at, name in enumerate(table.names) if _OF_JOB.match(name)}
    if twice := [name for name in of_jobs if table.names.count(name) > 1]:
        raise BadInput(f"{table.path}: two columns are named {shown(twice[0])}; remove one")
    present |= of_jobs
    used = [node_at, parent_at, *present.values()]
    _check_others(
        table, [*used, *labels], [name for name in OPTIONAL if name not in (*present, *_OF_LINK)]
    )
    node, parent, *rest = table.read(used, ids=[node_at])
    columns = dict(zip(present, rest, strict=True))
    ids = required_ids(node)
    parents = _parents(ids, parent, keys.root)
    brokers = _brokers(columns["broker"]) if "broker" in columns else [None] * len(ids)
    default_c_n = [keys.root_c_n if each is None else keys.c_n for each in parents]
    c_n = _parameter("c_n", columns, keys, default_c_n)
    t_n = _parameter("t_n", columns, keys, [keys.t_n] * len(ids))
    units = _parameter("units", columns, keys, [keys.units] * len(ids))
    roles = _roles(columns["role"], parents) if "role" in columns else [None] * len(ids)
    rates = _with_units(columns.get("rate"), bits_a_second, keys) or [None] * len(ids)
    delays = _with_units(columns.get("delay"), delay_seconds, keys) or [None] * len(ids)
    batteries = _batteries(columns.get("battery_wh")) or [None] * len(ids)
    locations = map(node.place, range(len(ids)))
    cells = ids, parents, c_n, t_n, units, roles, locations, brokers, rates, delays, batteries
    rows = list(map(NodeRow, *cells))
    if planned.COLUMN in columns:
        read_planned(columns[planned.COLUMN])
    root = keys.root
    if root is not None and root not in ids and None not in parents and root in parents:
        rows.append(NodeRow(root, None, keys.root_c_n, keys.t_n, keys.units))
    network = build_network(rows, _outside(columns.get("unreachable"), set(ids)))
    network = replace(network, pruned=tuple(_pruned(columns.get("pruned"), set(ids))))
    if root is not None and network.ids[0] not in (root, as_id(root)):
        raise BadInput(
            f"{table.path}: its root is {shown(network.ids[0])}, not {shown(root)}; "
            "drop [network] root, since a node table shows its own"
        )
    if keys.c_r not in (None, network.c_n[0]):
        log.warning(f"{table.path}: the root's c_n cell overrides c_r; empty it to use c_r")
    # The rows have brought the plain roles, but not their tuning.
    by_job = {"": columns} if network.given and columns.keys() & TUNING else {}
    for name in of_jobs:
        kind, _, job = name.partition(":")
        by_job.setdefault(job.strip(), {})[kind.lower()] = columns[name]
    plans = {job: _job_plan(own, ids, parents, network) for job, own in by_job.items()}
    network = replace(network, given=tuple((dict(network.given) | plans).items()))
    return mesh_columns.with_mesh(network, ids, columns)


def _job_plan(
    columns: dict[str, Column], ids: list[str], parents: list[str | None], network: Network
) -> JobPlan:
    if "role" not in columns:
        column = next(iter(columns.values()))
        raise BadInput(f"{column.path}: {shown(column.name)} needs that job's roles; add them")

    def in_order(cells: list[Any]) -> list[Any]:
        return list(map(dict(zip(ids, cells, strict=False)).get, network.ids))

    roles = [role or RELAY for role in in_order(_roles(columns["role"], parents))]
    triggers, flushes = (in_order(_tuning(name, columns.get(name))) for name in TUNING)
    return JobPlan.of((ROOT, *roles[1:]), triggers, flushes)


def required_ids(column: Column) -> list[str]:
    ids = column.ids()
    if "" in ids:
        raise BadInput(f"{column.place(ids.index(''))}: {column.name} is empty; give the node's id")
    if len(ids) > MAX_NODES and len(set(ids)) > MAX_NODES:
        raise BadInput(f"{column.path}: over the limit of {MAX_NODES:,} nodes; use a part of it")
    return ids


def _check_others(table: Table, used: list[int], absent: list[str]) -> None:
    others = [name for i, name in enumerate(table.names) if name and i not in used]
    for name in others:
        if folded(name) == "cr":
            raise BadInput(f"{table.path}: no column sets c_r; put it in the root's c_n cell")
        if close := get_close_matches(name.lower(), absent, n=1, cutoff=0.8):
            raise BadInput(
                f"{table.path}: unknown column {shown(name)}; did you mean {close[0]!r}? "
                "If not, rename or remove it"
            )
    if others:
        log.info(f"{table.path}: not using {listed(others)}")


def _parents(ids: list[str], column: Column, root: str | None) -> list[str | None]:
    """Tools write an empty parent as NA, null or -1. Those are ids only if a node has them.

    Others make the root its own parent, or give it one that does not exist, such as 0 or 65535.
    """
    cells, known = column.ids(), set(ids)
    if "" in cells:
        return [parent or None for parent in cells]
    parents = [None if p not in known and (is_missing(p) or p == "-1") else p for p in cells]
    tops = [i for i, p in enumerate(parents) if p == ids[i] or p not in known]
    if len(tops) != 1 or (parent := parents[tops[0]]) is None:
        return parents
    node = ids[tops[0]]
    if (root is not None and node in (root, as_id(root))) or (parent == node and len(ids) > 1):
        parents[tops[0]] = None
    elif root is None and parent != node:
        raise BadInput(
            f"{column.place(tops[0])}: unknown parent {shown(parent)} of node {shown(node)}; "
            "set [network] root, or --root, to whichever of the two is the root"
        )
    return parents


def _parameter(
    name: str, columns: dict[str, Column], keys: NetworkKeys, defaults: list[Any]
) -> list[Any]:
    if (column := columns.get(name)) is None:
        return defaults
    values = column.numbers()
    checked: dict[float | None, Any] = {}
    for cell, value in zip(column.cells, values, strict=True):
        if value is None and "nan" in cell.lower():
            # NA is how a tool writes an empty cell, but NaN may be a calculation that failed.
            raise column.refuse(cell, "give a finite number, or leave the cell empty")
        if value is not None and value not in checked:
            try:
                checked[value] = _KEYS[name].check(value)
            except ValueError as error:
                raise column.refuse(cell, str(error)) from None
    stated = getattr(keys, name)
    if stated != _KEYS[name].default and None not in values and stated not in checked:
        log.warning(
            f"{column.path}: its {name} column overrides the scenario's {name} = {stated:g}"
        )
    return list(map(checked.get, values, defaults))


def _roles(column: Column, parents: list[str | None]) -> list[int | None]:
    roles: list[int | None] = []
    for cell, parent in zip(column.cells, parents, strict=True):
        word = cell.strip().lower()
        if word in _ROLES:
            roles.append(_ROLES[word])
        elif is_missing(word) or parent is None:
            roles.append(None)
        else:
            raise column.refuse(cell, "use relay, reduce or hold")
    return roles


def _tuning(name: str, column: Column | None) -> list[Any]:
    """A column without a digit is about something else, such as what triggers a sensor."""
    if column is None or all(map(is_missing, column.cells)):
        return []
    if not any(re.search(r"\d", cell) for cell in column.cells):
        log.warning(f"{column.path}: not using {shown(column.name)}, which has no numbers")
        return []
    values = []
    for cell, value in zip(column.cells, column.numbers(), strict=True):
        try:
            values.append(None if value is None else TUNING[name](value))
        except ValueError as error:
            raise column.refuse(cell, str(error)) from None
    return values


def _batteries(column: Column | None) -> list[float | None]:
    if column is None:
        return []
    on_mains = [cell.strip().lower() in _ON_MAINS for cell in column.cells]
    cells = ["" if mains else cell for cell, mains in zip(column.cells, on_mains, strict=True)]
    column = replace(column, cells=cells, otherwise="`mains` for a node without a battery")
    sizes: list[float | None] = []
    for cell, size in zip(cells, column.numbers(), strict=True):
        try:
            sizes.append(None if size is None else _KEYS["battery_wh"].check(size))
        except ValueError as error:
            raise column.refuse(cell, f"{error}, or {column.otherwise}") from None
    return [MAINS if mains else size for size, mains in zip(sizes, on_mains, strict=True)]


def _brokers(column: Column) -> list[str | None]:
    urls: list[str | None] = []
    for i, cell in enumerate(column.cells):
        # The cell is not repeated in a message, since it may hold a password.
        if "@" in cell:
            raise BadInput(
                f"{column.place(i)}: a broker's URL cannot hold credentials here; "
                "agents use the ones that they have for the basestation's broker"
            )
        try:
            urls.append(None if is_missing(cell) else parse_broker(cell.strip()).url)
        except BadInput as error:
            raise BadInput(f"{column.place(i)}: {error}") from None
    return urls


def _with_units(
    column: Column | None, parse: Callable[[str], float], keys: NetworkKeys
) -> list[float | None]:
    """A column in which no cell has such a unit may be about something else, such as sampling.

    That is not assumed of a bare number in a scenario of real links, whose answers it would change.
    """
    if column is None:
        return []
    values, refused = dict[str, float](), dict[str, str]()
    for cell in dict.fromkeys(column.cells):
        try:
            if not is_missing(cell):
                # Three digits after a comma may be a fraction or thousands.
                values[cell] = parse(re.sub(r",(?!\d{3}(?!\d))", ".", cell))
        except ValueError as error:
            refused[cell] = str(error)
    for cell, advice in refused.items():
        if any(values.values()):
            raise column.refuse(cell, advice)
        if keys.link_rate and _NO_CLEAR_UNIT.fullmatch(cell):
            raise column.refuse(cell, f"{advice}, or rename the column if it is not the link's")
        log.warning(
            f"{column.path}: not using {shown(column.name)}, which has {shown(cell)}; "
            f"if it is the link's, {advice}"
        )
        return []
    return list(map(values.get, column.cells))


def _pruned(column: Column | None, present: set[str]) -> list[str]:
    """A column without a list is about something else, such as the trees of an orchard."""
    if column and not any(cell.lstrip().startswith("[") for cell in column.cells):
        log.info(f"{column.path}: not using {shown(column.name)}")
        return []
    return _outside(column, present)


def _outside(column: Column | None, present: set[str]) -> list[str]:
    """A table that we wrote lists them in one cell, so that their readings stay `missing`."""
    nodes: list[str] = []
    for cell in column.cells if column else ():
        try:
            more = [] if is_missing(cell) else json.loads(cell)
        except (ValueError, RecursionError):
            more = None
        if not isinstance(more, list) or not all(isinstance(node, str) for node in more):
            assert column
            raise column.refuse(cell, 'give a list of ids, as ["5", "9"]')
        nodes += more
    return [node for node in nodes if node not in present]


def write_node_table(
    path: Path,
    network: Network,
    without: Collection[str] = (),
    planned_for: planned.Planned | None = None,
) -> None:
    """Reading the file gives the same network and plan, but for the columns in `without`."""
    ids = [protect_id(node) for node in network.ids]
    below = [""] * (len(ids) - 1)
    columns: dict[str, Sequence[Any] | None] = {
        "node": ids,
        "parent": ["" if parent < 0 else ids[parent] for parent in network.parent],
        **_plan_cells(network),
        "c_n": network.c_n,
        "t_n": network.t_n,
        "units": network.units,
        "broker": network.brokers,
        "rate": _in_unit(network.rate, "bit/s"),
        "delay": _in_unit(network.delay, "s"),
        "battery_wh": ["mains" if size == MAINS else size for size in network.battery_wh or ()],
        "unreachable": [json.dumps(network.unreachable), *below] if network.unreachable else None,
        "pruned": [json.dumps(network.pruned), *below] if network.pruned else None,
        planned.COLUMN: [planned.as_cell(planned_for), *below] if planned_for else None,
        **mesh_columns.mesh_cells(path, network),
    }
    for name, pairs in network.labels:
        by_id = dict(pairs)
        columns.setdefault(name, [protect_id(by_id.get(node, "")) for node in network.ids])
    kept = {name: cells for name, cells in columns.items() if cells and name not in without}
    write_verbatim_csv(path, list(kept), zip(*kept.values(), strict=True))


def plan_columns(job: str) -> list[str]:
    """The names of a job's columns, in the order of a `JobPlan`."""
    return [f"{name}:{job}" if job else name for name in ("role", *TUNING)]


def _plan_cells(network: Network) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {}
    for job, (roles, triggers, flushes) in network.given:
        cells = [ROLE_NAMES[role] for role in roles], triggers, flushes
        columns.update(zip(plan_columns(job), cells, strict=True))
    return columns


def _in_unit(values: Sequence[float | None] | None, unit: str) -> list[str]:
    return ["" if each is None else repr(each).removesuffix(".0") + unit for each in values or ()]
