"""Which columns of a network table hold the nodes' ids, where their names leave a doubt.

The standard name wins over an alias. In a node table, the ids come from the column that the parents
refer to. If two columns merely label the same nodes, `id` wins over `mac` and `name`, and those win
over `sensor_id` and `device_id`.
"""

from collections.abc import Sequence
from itertools import combinations
from operator import ne

from basestation.common.text import listed, shown
from basestation.scenario.network_file import DST, NODE, SRC
from basestation.tables.cells import as_number, folded, is_number
from basestation.tables.reader import Table
from node_agent.errors import BadInput

# In some tables these are the two ends of a link, and in others they count packets.
_MAYBE_COUNTERS = ("tx", "rx")
_LABELS = ("id", "mac", "name")
_PEERS = ("neighbor", "neighbour", "neighbor_id", "neighbour_id", "nbr", "peer", "next_hop")
# Of a share that was rounded to two decimals.
_ROUNDING = 0.011
_MOST_COMPARED = 6
_SETTLE = "name the columns in order with `columns`"


def node_column(table: Table, parent_at: int | None = None) -> int | None:
    """Of several columns that name the nodes, parents show which one they refer to."""
    found = _named(table, NODE)
    if len(found) < 2 or folded(table.names[found[0]]) == "node":
        return next(iter(found), None)
    ids = _ids(table, found if parent_at is None else [*found, parent_at])
    if parent_at is not None:
        parents = set(ids[parent_at])
        hits = {at: len(parents.intersection(ids[at])) for at in found}
        found = [at for at in found if hits[at] == max(hits.values())]
    first, *rivals = found
    rows = len(ids[first])
    counts_rows = parent_at is None and any(
        ids[first] == list(map(str, range(start, start + rows))) for start in (0, 1)
    )
    for at in rivals:
        unique = len(set(ids[at])) == rows and ids[at] != ids[first]
        is_id = folded(table.names[at]).endswith(("id", "eui"))
        if unique and (not set(ids[first]).isdisjoint(ids[at]) or (counts_rows and is_id)):
            raise _two(table, first, at, "node")
    return first


def link_columns(table: Table) -> tuple[int, int] | None:
    senders, receivers = _named(table, SRC), _named(table, DST)
    if not senders or not receivers:
        return None
    return _end(table, senders, "src"), _end(table, receivers, "dst")


def may_be_counters(table: Table, ends: tuple[int, int]) -> list[int]:
    return [at for at in ends if folded(table.names[at]) in _MAYBE_COUNTERS]


def check_not_counters(table: Table, ends: tuple[int, int], quality_at: list[int]) -> None:
    """Refuses numbers under `tx` and `rx` if other columns could be the ends of the links."""
    doubted = may_be_counters(table, ends)
    others = [i for i, name in enumerate(table.names) if name and i not in (*ends, *quality_at)]
    if not doubted or not others:
        return
    ids = _ids(table, [*ends, *others[:_MOST_COMPARED]])
    if not all(is_number(cell) for at in doubted for cell in set(ids[at]) if cell):
        return
    named = _named(table, (*_PEERS, *(name for name in NODE if name not in _LABELS)))
    half_a_pair = len(doubted) == 1 and len(_named(table, _MAYBE_COUNTERS)) == 2
    # The two ends of a mesh's links are the same nodes.
    sent, received = ids[ends[0]], ids[ends[1]]
    apart = set(sent).isdisjoint(received) and len(set(received)) > 1
    rival = any(
        not set(ids[a]).isdisjoint(filter(None, ids[b])) and all(map(ne, ids[a], ids[b]))
        for a, b in combinations(others[:_MOST_COMPARED], 2)
    )
    if (
        named
        or half_a_pair
        or apart
        or rival
        or _give_the_quality(table, sent, received, quality_at)
    ):
        raise BadInput(
            f"{table.path}: {listed(table.names[at] for at in doubted)} may hold ids or counts of "
            f"packets, beside {listed(table.names[at] for at in others)}; {_SETTLE}, calling the "
            "sender src and the receiver dst"
        )


def _give_the_quality(table: Table, sent: list[str], received: list[str], at: list[int]) -> bool:
    """Whether each link's share, percentage or cost is the ratio of the two counts."""
    if not at:
        return False
    (quality,) = table.read(at[:1])
    matches = 0
    for cells in zip(sent, received, quality.cells, strict=True):
        tx, rx, value = (as_number(c.replace(",", ".").rstrip("% "), "point") for c in cells)
        if tx and rx and value:
            if min(abs(share - rx / tx) for share in (value, value / 100, 1 / value)) > _ROUNDING:
                return False
            matches += 1
    return matches > 0


def check_no_units(table: Table, ids_at: Sequence[int]) -> None:
    """A row of units has a dash or nothing for an id, and would otherwise become a node."""
    for row in table.dialect.sample[:1]:
        ids = [cell for at, cell in enumerate(row.cells) if at in ids_at]
        if all(cell.strip("[]() ") in ("", "-") for cell in ids) and not any(
            map(is_number, row.cells)
        ):
            raise BadInput(
                f"{table.path}, line {row.start + 1} (a row of units? If so, delete it): "
                "it names no node"
            )


def _end(table: Table, found: list[int], exact: str) -> int:
    """A second column may give the same nodes other names, but must not tell of other links."""
    first, *rivals = found
    rivals = [at for at in rivals if folded(table.names[at]) not in _MAYBE_COUNTERS]
    if rivals and folded(table.names[first]) != exact:
        ids = _ids(table, [first, *rivals])
        for at in rivals:
            ours, theirs = set(ids[first]), set(ids[at])
            renamed = len(set(zip(ids[first], ids[at], strict=True))) == len(ours) == len(theirs)
            if ids[first] != ids[at] and not (renamed and ours.isdisjoint(theirs)):
                raise _two(table, first, at, exact)
    return first


def _named(table: Table, names: tuple[str, ...]) -> list[int]:
    """In the order of `names`."""
    if (first := table.find(*names)) is None:
        return []
    own = list(map(folded, table.names))
    found = [at for name in map(folded, names) for at, each in enumerate(own) if each == name]
    return list(dict.fromkeys([first, *found]))


def _ids(table: Table, indices: list[int]) -> dict[int, list[str]]:
    return {at: column.ids() for at, column in zip(indices, table.read(indices), strict=True)}


def _two(table: Table, first: int, second: int, meaning: str) -> BadInput:
    return BadInput(
        f"{table.path}: both {shown(table.names[first])} and {shown(table.names[second])} could "
        f"be the {meaning} column; {_SETTLE}, calling one of them {meaning}"
    )
