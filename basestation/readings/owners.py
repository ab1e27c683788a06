"""Which node each row of readings belongs to."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence

from basestation.common.text import counted, listed
from basestation.network.tree import Network
from basestation.tables.cells import as_id
from basestation.tables.columns import Column
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

Columns = dict[str, Column]


def known_rows(columns: Columns, network: Network) -> tuple[Columns, list[str], Columns | None]:
    """The rows of the network's nodes, the node of each, and the other rows if there are any."""
    column, match = columns["node"], _matcher([*network.ids, *network.unreachable])
    node_of = {cell: match(cell) for cell in dict.fromkeys(column.cells)}
    owners = list(map(node_of.__getitem__, column.cells))
    if "" not in node_of.values():
        return columns, owners, None
    strangers = Counter(c.strip() for c, node in zip(column.cells, owners, strict=True) if not node)
    if not any(node_of.values()):
        raise BadInput(
            f"{column.path}: every row is of an unknown node ({listed(strangers, 5)}), while the "
            f"network has {listed(network.ids, 5)}; give the network that they belong to, "
            "or leave out [readings] node to deal the rows out"
        )
    log.warning(
        f"{column.path}: left out {counted(strangers.total(), 'row')} of unknown nodes, the first "
        f"on line {column.lines[owners.index('')]}: {listed(strangers)}"
    )
    keep, drop = list(map(bool, owners)), [not node for node in owners]
    known = {role: each.where(keep) for role, each in columns.items()}
    unknown: Columns = {
        role: columns[role].where(drop) for role in ("node", "round") if role in columns
    }
    return known, list(filter(None, owners)), unknown


def _matcher(ids: Sequence[str]) -> Callable[[str], str]:
    """A spreadsheet drops the zeros of 007, so 7 matches it if no other id is as close."""

    def loose(node: str) -> str:
        node = as_id(node)
        return node.lstrip("0") or "0" if node.isdecimal() else node

    exact, alike = set(ids), Counter(map(loose, ids))
    close = {key: node for node in ids if alike[key := loose(node)] == 1}

    def match(cell: str) -> str:
        if cell in exact:
            return cell
        return node if (node := as_id(cell)) in exact else close.get(loose(cell), "")

    return match
