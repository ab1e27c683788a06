"""From `[network]` to a tree, whatever kind of file it names.

NetworkX and SciPy load only for the files that need routing.
"""

import logging
from collections.abc import Collection
from pathlib import Path

from basestation.common import files
from basestation.common.text import listed
from basestation.network.generators import generate
from basestation.network.node_table import NODE, PARENT, read_node_table, read_planned
from basestation.network.tree import Network
from basestation.scenario import planned
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.tables.cells import folded
from basestation.tables.reader import Table, open_table
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_ROWS = 2_000_000
_HEAD_CHARACTERS = 2**18
_GRAPHS = (".graphml", ".xml", ".gml", ".json", ".netjson")
_SRC = ("src", "source", "sender", "from", "src_id", "tx")
_DST = ("dst", "target", "receiver", "to", "dst_id", "dest", "destination", "rx")
_AXES = [(axis, f"{axis} (m)", f"pos_{axis}") for axis in "xyz"]
_GLOBE = [("lat", "latitude"), ("lon", "lng", "long", "longitude")]
_KNOWN = [name for names in (NODE, PARENT, _SRC, _DST, *_AXES, *_GLOBE) for name in names]

_OF_GENERATED = ("nodes", "shape", "arity", "c_spread", "t_spread", "lossy")
_OF_FILES = ("columns", "root", "range", "both_ways", "decimal")


def load_network(scenario: Scenario) -> Network:
    keys = scenario.network
    if keys.file is None:
        if given := _changed(keys, _OF_FILES):
            raise BadInput(f"[network] {given[0]} needs a file; set [network] file, or --network")
        if keys.shape in ("chain", "star") and _changed(keys, ["arity"]):
            log.warning(f"[network] arity has no effect on a {keys.shape}")
        return generate(keys, scenario.seed)
    if files.suffix(keys.file) in _GRAPHS:
        from basestation.network.graphs import read_graph
        from basestation.network.routing import route

        _note_unused(keys, "a graph file", ("root", "both_ways"))
        return route(read_graph(keys.file, keys.both_ways), keys)
    table, uses = _open(keys.file, keys)
    node, parent = table.find(*NODE), table.find(*PARENT)
    if node is not None and parent is not None:
        _note_unused(keys, "a node table", (*uses, "root", "decimal"))
        return read_node_table(table, node, parent, keys)
    return _routed(table, node, keys)


def planned_for(keys: NetworkKeys) -> planned.Planned:
    """Empty unless the file is a node table that says what it was planned for."""
    if keys.file is None or files.suffix(keys.file) in _GRAPHS:
        return {}
    with files.opened(keys.file) as file:
        if folded(planned.COLUMN) not in folded(file.read(_HEAD_CHARACTERS)):
            return {}
    table, _ = _open(keys.file, keys)
    at = table.find(planned.COLUMN)
    if at is None or table.find(*PARENT) is None:
        return {}
    return read_planned(column) if (column := table.first_filled(at)) else {}


def _open(path: Path, keys: NetworkKeys) -> tuple[Table, tuple[str, ...]]:
    """`columns` that describe a scenario's link file do not apply to a plan given in its place."""
    if keys.columns and "parent" not in map(str.lower, keys.columns):
        with files.opened(path) as file:
            if file.read(12) in ("node,parent,", "node,parent\r"):
                return open_table(path, _KNOWN, MAX_ROWS), ()
    return open_table(path, _KNOWN, MAX_ROWS, keys.columns, keys.decimal), ("columns",)


def _routed(table: Table, node: int | None, keys: NetworkKeys) -> Network:
    from basestation.network.links import read_link_table
    from basestation.network.routing import route

    src, dst = table.find(*_SRC), table.find(*_DST)
    if src is not None and dst is not None:
        _note_unused(keys, "a link table", ("columns", "root", "decimal", "both_ways"))
        return route(read_link_table(table, src, dst, keys.both_ways), keys)
    for axes in (_AXES, _GLOBE):
        found = [table.find(*names) for names in axes]
        if node is not None and None not in found[:2]:
            from basestation.network.positions import read_position_table

            _note_unused(keys, "a position table", ("columns", "root", "decimal", "range"))
            present = [at for at in found if at is not None]
            return route(
                read_position_table(table, node, present, axes is _GLOBE, keys.range), keys
            )
    raise BadInput(
        f"{table.path}: its columns are {listed(table.names)}, but a network needs node,parent or "
        "src,dst,pdr or node,x,y; rename them, or name them in order with `columns`"
    )


def _changed(keys: NetworkKeys, names: Collection[str]) -> list[str]:
    return [name for name in names if getattr(keys, name) != getattr(NetworkKeys, name)]


def _note_unused(keys: NetworkKeys, kind: str, uses: Collection[str]) -> None:
    if unused := [name for name in _changed(keys, _OF_GENERATED + _OF_FILES) if name not in uses]:
        log.warning(f"[network] not using {', '.join(unused)}, since {keys.file} is {kind}")
