"""From `[network]` to a tree, whatever kind of file it names.

NetworkX and SciPy load only for the files that need routing.
"""

import logging
from collections.abc import Collection, Iterable

from basestation.common import files
from basestation.common.text import listed
from basestation.network.formats import id_columns
from basestation.network.generators import generate
from basestation.network.node_groups import group_columns, with_labels
from basestation.network.node_table import read_node_table
from basestation.network.tree import Network
from basestation.scenario import network_file
from basestation.scenario.job_list import groupings
from basestation.scenario.keys import NetworkKeys, Scenario
from basestation.scenario.objects import as_named
from basestation.tables.reader import Table
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


_OF_GENERATED = ("nodes", "shape", "arity", "degree", "c_spread", "t_spread", "lossy")
_OF_FILES = ("columns", "root", "range", "both_ways", "metric", "link_ends", "decimal")


def load_network(scenario: Scenario) -> Network:
    keys = scenario.network
    if keys.file is None:
        of_files = [name for name in _OF_FILES if (name, keys.shape) != ("root", "mesh")]
        if given := _changed(keys, (*of_files, "encoding", "sheet")):
            raise BadInput(f"[network] {given[0]} needs a file; set [network] file, or --network")
        if keys.shape in ("chain", "star", "mesh") and _changed(keys, ["arity"]):
            log.warning(f"[network] arity has no effect on a {keys.shape}")
        if keys.shape != "mesh" and _changed(keys, ["degree"]):
            log.warning('[network] degree has no effect on a tree; set shape = "mesh" to use it')
        return generate(keys, scenario.seed)
    if files.suffix(keys.file) in network_file.GRAPH_SUFFIXES:
        from basestation.network.formats.graph_files import read_graph
        from basestation.network.routing import route

        mesh, uses = read_graph(keys.file, keys)
        _note_unused(keys, "a graph", uses)
        return route(mesh, keys)
    table, uses = network_file.open_network_table(keys.file, keys)
    labels = group_columns(table, groupings(scenario))
    parent = table.find(*network_file.PARENT)
    if parent is not None and (node := id_columns.node_column(table, parent)) is not None:
        id_columns.check_no_units(table, [node])
        _note_unused(keys, "a node table", (*uses, "root", "decimal"))
        return with_labels(read_node_table(table, node, parent, keys, labels), table, node, labels)
    return _routed(table, keys, labels)


def _routed(table: Table, keys: NetworkKeys, labels: list[int]) -> Network:
    from basestation.network.formats.links import quality_columns, read_link_table
    from basestation.network.formats.positions import read_position_table
    from basestation.network.routing import route

    ends, (axes, on_globe) = id_columns.link_columns(table), _axes(table)
    quality = quality_columns(table, keys.metric) if ends else []
    # Beside positions, and with no link's quality, tx and rx count each node's packets.
    if ends and (quality or not axes or not id_columns.may_be_counters(table, ends)):
        id_columns.check_no_units(table, ends)
        if not keys.columns:
            id_columns.check_not_counters(table, ends, quality)
        _note_unused(keys, "a link table", ("columns", "root", "decimal", "both_ways", "metric"))
        return route(read_link_table(table, *ends, keys), keys)
    if axes and (node := id_columns.node_column(table)) is not None:
        id_columns.check_no_units(table, [node])
        _note_unused(keys, "a position table", ("columns", "root", "decimal", "range"))
        network = route(read_position_table(table, node, axes, on_globe, keys.range), keys)
        return with_labels(network, table, node, labels)
    raise BadInput(
        f"{table.path}: its columns are {listed(table.names)}, but a network needs node,parent or "
        "src,dst,pdr or node,x,y or node,lat,lon; rename them, or name them in order with `columns`"
    )


def _axes(table: Table) -> tuple[list[int], bool]:
    """The columns of a position, if any, and whether they are latitude and longitude."""
    from basestation.network.formats.positions import repeat_degrees

    def find(axes: Iterable[Iterable[str]]) -> list[int]:
        found = [table.find(*names) for names in axes]
        return [] if None in found[:2] else [at for at in found if at is not None]

    flat, globe = find(network_file.AXES), find(network_file.GLOBE)
    if flat and not (globe and repeat_degrees(table, flat, globe)):
        return flat, False
    return globe, True


def _changed(keys: NetworkKeys, names: Collection[str]) -> list[str]:
    return [name for name in names if getattr(keys, name) != getattr(NetworkKeys, name)]


def _note_unused(keys: NetworkKeys, kind: str, uses: Collection[str]) -> None:
    if unused := [name for name in _changed(keys, _OF_GENERATED + _OF_FILES) if name not in uses]:
        name = keys.file and as_named(keys.file)
        log.warning(f"[network] not using {', '.join(unused)}, since {name} is {kind}")
