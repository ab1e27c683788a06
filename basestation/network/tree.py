"""A routing tree and its nodes' parameters, as plain data."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from basestation.display.notebook import Rows, tabular
from basestation.network.adoption import adopt
from basestation.network.plan import JobPlan, Plan, Roles
from basestation.network.trace import LinkTrace
from node_agent.errors import BadInput
from node_agent.model.rule import RELAY, ROOT

T = TypeVar("T")
Positions = tuple[tuple[str, tuple[float, ...]], ...]
# A number for each direction of a link: the sender's id, the receiver's, and the number.
ByLink = tuple[tuple[str, str, float], ...]
Labels = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
NodeGroups = tuple[tuple[str, tuple[int, ...]], ...]

# Of a link that works, in expected transmissions.
MIN_COST, MAX_COST = 1e-3, 1e9
# The battery of a node that needs none.
MAINS = math.inf


class NodeRow(NamedTuple):
    """`role` goes into the network's `given` plan. `place` is where the row came from."""

    id: str
    parent: str | None
    c_n: float
    t_n: float
    units: int
    role: int | None = None
    place: str = "network"
    broker: str | None = None
    rate: float | None = None
    delay: float | None = None
    battery_wh: float | None = None


@tabular
@dataclass(frozen=True)
class Network:
    """Columns indexed by node, breadth first: the root is 0, and parents precede children.

    The root's parent is -1, and its c_n is c_r.
    `unreachable` names nodes of the user's file that have no path to the root. `brokers` are the
    URLs at which each node's children publish to it, where it has a broker of its own. `rate`,
    in bits a second, and `delay`, in seconds, are of the link to the parent, where a table gave
    them; None stands for the scenario's `link_rate` or `link_delay`. Likewise, a node's
    `battery_wh` replaces the scenario's.

    `given` is the plan that the user's file held, by the jobs' names, with "" for any job. It is
    only an input, which the scheduler `given` follows.
    `pruned` names nodes that a plan left out, since they had no readings and carried none.
    """

    ids: tuple[str, ...]
    parent: tuple[int, ...]
    c_n: tuple[float, ...]
    t_n: tuple[float, ...]
    units: tuple[int, ...]
    given: tuple[tuple[str, JobPlan], ...] = ()
    unreachable: tuple[str, ...] = ()
    brokers: tuple[str | None, ...] | None = None
    rate: tuple[float | None, ...] | None = None
    delay: tuple[float | None, ...] | None = None
    # Who hears whom, where the tree was routed over a mesh: sender, receiver and transmissions.
    mesh: ByLink = field(default=(), compare=False, repr=False)
    # The share of a sender's full frames that a receiver hears, where that is known.
    delivery: ByLink = field(default=(), compare=False, repr=False)
    # How the links change over time. `mesh`, `delivery` and `t_n` are then its average.
    trace: LinkTrace | None = field(default=None, compare=False, repr=False)
    # Each node's x, y and perhaps z, where they are known. Like `mesh`, it goes by id, and may name
    # nodes that are not in the tree.
    positions: Positions = field(default=(), compare=False, repr=False)
    pruned: tuple[str, ...] = ()
    # The groups of each node's readings, as numbers, by the names of the jobs that know them.
    groups: tuple[tuple[str, NodeGroups], ...] = field(default=(), repr=False)
    # The columns of the user's table by which jobs are grouped: each one's name, and cells by id.
    labels: Labels = field(default=(), compare=False, repr=False)
    # The share that each sibling has added to a t_n.
    lossy: float = field(default=0.0, compare=False, repr=False)
    battery_wh: tuple[float | None, ...] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def index(self) -> dict[str, int]:
        return {node: i for i, node in enumerate(self.ids)}

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.ids]
        for node in range(1, len(self)):
            children[self.parent[node]].append(node)
        return children

    @cached_property
    def depth(self) -> list[int]:
        depth = [0] * len(self)
        for node in range(1, len(self)):
            depth[node] = depth[self.parent[node]] + 1
        return depth

    @cached_property
    def load(self) -> list[int]:
        """The units that each subtree starts with."""
        load = list(self.units)
        for node in range(len(self) - 1, 0, -1):
            load[self.parent[node]] += load[node]
        return load

    @cached_property
    def link_costs(self) -> list[dict[int, float]]:
        """For each node, those of the tree that it can send to, with the expected transmissions."""
        return self.by_node(self.mesh)

    @cached_property
    def link_pdr(self) -> list[dict[int, float]]:
        """For each node, those of the tree that hear it, with the share of its frames that they do.

        A direction that was not measured is as good as the opposite one. A link that is not listed
        at all loses nothing.
        """
        opposite = tuple((receiver, sender, share) for sender, receiver, share in self.delivery)
        return self.by_node(opposite + self.delivery)

    @cached_property
    def is_lossless(self) -> bool:
        return all(share == 1 for _, _, share in self.delivery)

    @cached_property
    def lossless_t_n(self) -> list[float]:
        """Each t_n without the link's cost, where a delivery ratio stands for that."""
        t_n = list(self.t_n)
        for node, parent in enumerate(self.parent):
            if parent in self.link_pdr[node]:
                t_n[node] /= max(1.0, self.link_costs[node].get(parent, 1.0))
        return t_n

    def by_node(self, links: ByLink) -> list[dict[int, float]]:
        """For each sender in the tree, its receivers in the tree, with their numbers."""
        numbers: list[dict[int, float]] = [{} for _ in self.ids]
        index = self.index
        for sender, receiver, number in links:
            if sender in index and receiver in index:
                numbers[index[sender]][index[receiver]] = number
        return [dict(sorted(each.items())) for each in numbers]

    @cached_property
    def uplinks(self) -> list[dict[int, float]]:
        """The parents that each node could have. A link of the tree that `mesh` lacks costs 1."""
        others = zip(self.parent[1:], self.link_costs[1:], strict=True)
        return [{}, *({parent: 1.0} | costs for parent, costs in others)]

    @property
    def outside(self) -> tuple[str, ...]:
        """The user's nodes that are not in the tree."""
        return (*self.unreachable, *self.pruned)

    @cached_property
    def points(self) -> list[tuple[float, ...]] | None:
        """The positions by node, if every node of the tree has one."""
        known = dict(self.positions)
        return [known[node] for node in self.ids] if known.keys() >= set(self.ids) else None

    def row(self, i: int) -> NodeRow:
        return NodeRow(
            self.ids[i],
            self.ids[self.parent[i]] if i else None,
            self.c_n[i],
            self.t_n[i],
            self.units[i],
            broker=self.brokers[i] if self.brokers else None,
            rate=self.rate[i] if self.rate else None,
            delay=self.delay[i] if self.delay else None,
            battery_wh=self.battery_wh[i] if self.battery_wh else None,
        )

    def batteries(self, usual_wh: float | None) -> dict[int, float]:
        """The watt-hours of each node below the root that has a battery."""
        cells = self.battery_wh or (None,) * len(self)
        sizes = (cell or usual_wh or MAINS for cell in cells)
        return {i: size for i, size in enumerate(sizes) if i and size != MAINS}

    def rows_of(self, tree: "Network") -> Sequence[int]:
        """The index here of each node of another tree."""
        return [self.index[node] for node in tree.ids]

    def given_for(self, *jobs: str) -> Plan | None:
        """The file's plan for the jobs with those names, if it has one for each."""
        given = {name.casefold(): plan for name, plan in self.given}
        found = [given.get(job.casefold()) or given.get("") for job in jobs]
        return None if None in found else Plan(tuple(filter(None, found)))

    @property
    def given_roles(self) -> Roles | None:
        """One for each node, to draw the file's plan by."""
        return Plan(tuple(plan for _, plan in self.given)).roles if self.given else None

    def rewired(self, parents: Mapping[int, int], place: str = "network") -> "Network":
        """The tree of the root and those nodes, each with the t_n of its link to that parent.

        An unknown link is taken to cost as much as the node's own. Errors name `place`.
        """
        rows, family = [self.row(0)], Counter(parents.values())
        for i, new in sorted(parents.items()):
            old, costs = self.parent[i], self.uplinks[i]
            before = costs[old] * (1 + self.lossy * (len(self.children[old]) - 1))
            after = costs.get(new, costs[old]) * (1 + self.lossy * (family[new] - 1))
            t_n = self.t_n[i] * (after / before)
            rows.append(self.row(i)._replace(parent=self.ids[new], t_n=t_n, place=place))
        return self._of(rows)

    def without(self, absent: Collection[str], max_children: int | None = None) -> "Network":
        """The tree in which others have adopted the absent nodes' children.

        Where links are known, neighbours adopt them, and a node with no way left to the root is
        not in the tree either. Otherwise the nearest present ancestor does.
        """
        if not absent:
            return self
        if self.mesh:
            gone = {i for i, node in enumerate(self.ids) if i and node in absent}
            return self.rewired(adopt(self.parent, self.uplinks, gone, max_children))
        rows, carrier = [], list[str]()
        for i, node in enumerate(self.ids):
            parent = carrier[self.parent[i]] if i else None
            if parent is not None and node in absent:
                carrier.append(parent)
            else:
                carrier.append(node)
                rows.append(self.row(i)._replace(parent=parent))
        return self._of(rows)

    def with_leaves(self, nodes: Sequence[str]) -> "Network":
        """Those nodes hang from the root. They come last, so that no other node's index changes."""
        count = len(nodes)
        no_cells = (None,) * count
        return replace(
            self,
            ids=(*self.ids, *nodes),
            parent=self.parent + (0,) * count,
            c_n=self.c_n + self.c_n[-1:] * count,
            t_n=self.t_n + self.t_n[-1:] * count,
            units=self.units + (1,) * count,
            given=(),
            brokers=self.brokers and self.brokers + no_cells,
            rate=self.rate and self.rate + no_cells,
            delay=self.delay and self.delay + no_cells,
            battery_wh=self.battery_wh and self.battery_wh + no_cells,
        )

    def _of(self, rows: list[NodeRow]) -> "Network":
        kept = "groups", "mesh", "delivery", "trace", "positions", "labels", "pruned", "lossy"
        tree = build_network(rows, self.unreachable)
        given = tuple((job, plan.of_nodes(self.rows_of(tree))) for job, plan in self.given)
        return replace(tree, given=given, **{name: getattr(self, name) for name in kept})

    def _parts_(self) -> dict[str, object]:
        """The first nodes are enough to show what a tree of any size is like."""
        first = (self.row(i) for i in range(min(len(self), 10)))
        nodes = Rows(first, columns=("id", "parent", "c_n", "t_n", "units"))
        size = {"nodes": len(self), "depth": max(self.depth), "unreachable": self.unreachable}
        return size | {"first_nodes": nodes}


def build_network(rows: Iterable[NodeRow], unreachable: Iterable[str] = ()) -> Network:
    """Check that the rows form one tree. Siblings keep their order; a blank role is `relay`."""
    by_id: dict[str, NodeRow] = {}
    below: dict[str | None, list[NodeRow]] = {}
    for row in rows:
        if row.id in by_id:
            raise BadInput(
                f"{row.place}: node {row.id!r} is already listed at {by_id[row.id].place}; "
                "give each node one row"
            )
        by_id[row.id] = row
        below.setdefault(row.parent, []).append(row)
    if not by_id:
        raise BadInput("the network has no nodes; list at least its root")
    for row in by_id.values():
        if row.parent is not None and row.parent not in by_id:
            raise BadInput(
                f"{row.place}: unknown parent {row.parent!r} of node {row.id!r}; "
                "add a row for it, or correct the id"
            )
    order = below.get(None, [])
    if len(order) > 1:
        raise BadInput(
            f"{order[1].place}: two roots, {order[0].id!r} and {order[1].id!r}; "
            "give every node but one a parent"
        )
    for row in order:
        order += below.get(row.id, [])
    index = {row.id: i for i, row in enumerate(order)}
    if len(order) < len(by_id):
        raise _cycle(by_id, next(node for node in by_id if node not in index))
    roles = (ROOT, *(row.role or RELAY for row in order[1:]))
    return Network(
        ids=tuple(index),
        parent=tuple(-1 if row.parent is None else index[row.parent] for row in order),
        c_n=tuple(row.c_n for row in order),
        t_n=tuple(row.t_n for row in order),
        units=tuple(row.units for row in order),
        given=(("", JobPlan(roles)),) if any(row.role is not None for row in order) else (),
        unreachable=tuple(unreachable),
        brokers=_optional([row.broker for row in order]),
        rate=_optional([row.rate for row in order]),
        delay=_optional([row.delay for row in order]),
        battery_wh=_optional([row.battery_wh for row in order]),
    )


def _optional(column: list[T]) -> tuple[T, ...] | None:
    return tuple(column) if any(cell is not None for cell in column) else None


def _cycle(by_id: dict[str, NodeRow], node: str) -> BadInput:
    path: dict[str, int] = {}
    while node not in path:
        path[node] = len(path)
        node = str(by_id[node].parent)
    loop = [repr(each) for each in [*path, node][path[node] :]]
    shown = " -> ".join(loop if len(loop) <= 8 else [*loop[:6], "...", loop[-1]])
    return BadInput(
        f"{by_id[node].place}: the parents form a cycle, {shown}; "
        "point one of them toward the root, whose parent is empty"
    )
