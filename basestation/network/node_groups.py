"""Groups that go by the node: by its id, or by its cell in a column of the network's table."""

from collections.abc import Collection
from dataclasses import replace

from basestation.network.tree import Network
from basestation.tables.cells import as_id, folded
from basestation.tables.reader import Table

BY_NODE = "node"


def group_columns(table: Table, groups: Collection[str]) -> list[int]:
    found = {table.find(name, exact=True) for name in groups if folded(name) != BY_NODE}
    return sorted(at for at in found if at is not None)


def with_labels(network: Network, table: Table, node_at: int, columns: list[int]) -> Network:
    if not columns:
        return network
    node, *others = table.read([node_at, *columns], ids=[node_at])
    labels = [
        (column.name, tuple(zip(node.ids(), map(as_id, column.cells), strict=True)))
        for column in others
    ]
    return replace(network, labels=tuple(labels))


def node_groups(network: Network, group: str | None) -> dict[str, str] | None:
    """Each node's group, unless `group` says nothing about nodes."""
    if group is None:
        return None
    nodes = (*network.ids, *network.outside)
    columns = {folded(name): cells for name, cells in network.labels}
    if folded(group) == BY_NODE:
        return {node: node for node in nodes}
    if folded(group) not in columns:
        return None
    cells = dict(columns[folded(group)])
    return {node: cells.get(node) or f"(no {group})" for node in nodes}
