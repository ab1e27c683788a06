"""From `[network]` to a tree, whatever kind of file it names.

NetworkX and SciPy load only for the files that need routing.
"""

import logging
from collections.abc import Collection

from basestation.common import files
from basestation.common.text import listed
from basestation.network.generators import generate
from basestation.network.node_table import read_node_table
from basestation.network.tree import Network
from basestation.scenario import network_file
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.tables.reader import Table
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


_OF_GENERATED = ("nodes", "shape", "arity", "degree", "c_spread", "t_spread", "lossy")
_OF_FILES = ("columns", "root", "range", "both_ways", "decimal")


def load_network(scenario: Scenario) -> Network:
    keys = scenario.network
    if keys.file is None:
        if given := _changed(keys, (*_OF_FILES, "encoding")):
            raise BadInput(f"[network] {given[0]} needs a file; set [network] file, or --network")
        if keys.shape in ("chain", "star", "mesh") and _changed(keys, ["arity"]):
            log.warning(f"[network] arity has no effect on a {keys.shape}")
        if keys.shape != "mesh" and _changed(keys, ["degree"]):
            log.warning('[network] degree has no effect on a tree; set shape = "mesh" to use it')
        return generate(keys, scenario.seed)
    if files.suffix(keys.file) in network_file.GRAPH_SUFFIXES:
        from basestation.network.graphs import read_graph
        from basestation.network.routing import route

        _note_unused(keys, "a graph file", ("root", "both_ways"))
        return route(read_graph(keys.file, keys.both_ways, keys.encoding), keys)
    table, uses = network_file.open_network_table(keys.file, keys)
    node, parent = table.find(*network_file.NODE), table.find(*network_file.PARENT)
    if node is not None and parent is not None:
        _note_unused(keys, "a node table", (*uses, "root", "decimal"))
        return read_node_table(table, node, parent, keys)
    return _routed(table, node, keys)


def _routed(table: Table, node: int | None, keys: NetworkKeys) -> Network:
    from basestation.network.links import read_link_table
    from basestation.network.routing import route

    src, dst = table.find(*network_file.SRC), table.find(*network_file.DST)
    if src is not None and dst is not None:
        _note_unused(keys, "a link table", ("columns", "root", "decimal", "both_ways"))
        return route(read_link_table(table, src, dst, keys.both_ways), keys)
    for axes in (network_file.AXES, network_file.GLOBE):
        found = [table.find(*names) for names in axes]
        if node is not None and None not in found[:2]:
            from basestation.network.positions import read_position_table

            _note_unused(keys, "a position table", ("columns", "root", "decimal", "range"))
            present = [at for at in found if at is not None]
            mesh = read_position_table(table, node, present, axes is network_file.GLOBE, keys.range)
            return route(mesh, keys)
    raise BadInput(
        f"{table.path}: its columns are {listed(table.names)}, but a network needs node,parent or "
        "src,dst,pdr or node,x,y; rename them, or name them in order with `columns`"
    )


def _changed(keys: NetworkKeys, names: Collection[str]) -> list[str]:
    return [name for name in names if getattr(keys, name) != getattr(NetworkKeys, name)]


def _note_unused(keys: NetworkKeys, kind: str, uses: Collection[str]) -> None:
    if unused := [name for name in _changed(keys, _OF_GENERATED + _OF_FILES) if name not in uses]:
        log.warning(f"[network] not using {', '.join(unused)}, since {keys.file} is {kind}")
