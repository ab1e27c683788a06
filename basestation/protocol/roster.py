"""What each node has been told, and what it has said."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from basestation.network.tree import Network
from basestation.planning.model import Schedule
from basestation.protocol.liveness import Health
from node_agent.model.names import token
from node_agent.protocol.messages import Status, TreePosition


@dataclass(slots=True)
class Member:
    """`refusal` says why the node cannot take part until it is mended."""

    id: str
    health: Health
    status: Status | None = None
    heard_at: float = 0.0
    assigned_at: float = 0.0
    position: TreePosition | None = None
    since: int = 0
    accepted: bool = False
    roles: list[int] | None = None
    refusal: str | None = None
    # The attempt and the segment of this node that its parent awaits in vain, and for how long.
    stalled_on: tuple[int, int] | None = None
    stalled_probes: int = 0

    @property
    def usable(self) -> bool:
        return self.health.present and not self.health.has_twin and self.refusal is None

    @property
    def ready(self) -> bool:
        return self.accepted and self.roles is not None and not self.health.gone

    def hear(self, status: Status, now: float) -> bool:
        """Take a Status, which may be late or repeated. True if it is from another boot."""
        rebooted = self.status is None or self.status.boot != status.boot
        if rebooted:
            self.position, self.since, self.accepted, self.refusal = None, 0, False, None
        self.status, self.heard_at = status, now
        if self.position and status.since == self.since:
            self.accepted, self.refusal = True, status.refusal
            self.roles = status.roles or self.roles
        return rebooted


class Roster:
    """`members` go by token, in the network's order.

    `everyone` also has the `leavers`, which have been removed from the network but may owe slots.
    """

    def __init__(
        self,
        nodes: Mapping[str, Health],
        brokers: Mapping[str, str | None],
        leavers: Collection[str],
    ) -> None:
        self._brokers = brokers
        self.tokens = {node: token(node) for node in nodes}
        self.leavers = frozenset(leavers)
        self.everyone = {name: Member(node, nodes[node]) for node, name in self.tokens.items()}
        self.members = {n: each for n, each in self.everyone.items() if each.id not in self.leavers}
        self.root = next(iter(self.members.values()))

    def __getitem__(self, node: str) -> Member:
        return self.everyone[self.tokens[node]]

    def absent(self) -> list[str]:
        return [member.id for member in self.members.values() if not member.usable]

    def assign(
        self, tree: Network, schedule: Schedule, negotiates: bool, since: int, announced: int
    ) -> list[Member]:
        """Give each node of `tree`, a part of the schedule's, its place. Returns who must be told.

        `since` is the number for new assignments, and `announced` that of the latest attempt.
        """
        members, names = [self[node] for node in tree.ids], [self.tokens[node] for node in tree.ids]
        boots = [member.status.boot if member.status else 0 for member in members]
        whole, parts = schedule.model.network, list(schedule.on(tree).parts().values())
        positions = [
            TreePosition(
                boots[i],
                names[tree.parent[i]] if i else None,
                {names[child]: boots[child] for child in tree.children[i]},
                [job.role for job in parts[i]] if not negotiates else None,
                [job.params for job in parts[i]],
                self._brokers.get(tree.ids[i]) if tree.children[i] else None,
                self._brokers.get(tree.ids[tree.parent[i]]) if i else None,
                max(1, whole.depth[row], tree.depth[i]),
                row,
            )
            for i, row in enumerate(whole.rows_of(tree))
        ]
        everyone = list(zip(members, positions, strict=True))
        # One that never got its place may since have joined a later attempt under the one before,
        # and would now refuse it as old.
        moved = [
            (each, to)
            for each, to in everyone
            if to != each.position or (not each.accepted and each.since < announced)
        ]
        # Nodes that settle their own roles do so all together, under one number.
        if negotiates and (moved or len({member.since for member in members}) > 1):
            moved = everyone
        for member, position in moved:
            member.position, member.since = position, since
            member.accepted, member.roles = False, None
        return [member for member, _ in moved]

    def detours(self, tree: Network) -> list[str]:
        """The parents whose own broker some child cannot use."""
        statuses = (self[node].status for node in tree.ids)
        parents = (
            at
            for at, status in zip(tree.parent, statuses, strict=True)
            if status and status.on_detour
        )
        return [tree.ids[at] for at in dict.fromkeys(parents)]

    def stalls(self, tree: Network, attempt: int) -> Iterator[tuple[str, int]]:
        """Call at each probe: the nodes whose parent lacks a segment, and for how many probes."""
        for node, parent in zip(tree.ids[1:], tree.parent[1:], strict=True):
            child, above = self[node], self[tree.ids[parent]]
            if any(each.health.unanswered for each in (self.root, child, above)):
                continue
            own, theirs = child.status, above.status
            if not (own and theirs and own.attempt == theirs.attempt == attempt):
                continue
            awaited = theirs.awaited.get(self.tokens[node], own.sent)
            if awaited < own.sent:
                same = child.stalled_on == (attempt, awaited)
                child.stalled_on = attempt, awaited
                child.stalled_probes = child.stalled_probes + 1 if same else 0
                yield node, child.stalled_probes

    def laggards(self, tree: Network, attempt: int) -> list[str]:
        """The nodes that have not finished, and have no child to blame for it."""
        unfinished, found = [tree.ids[0]], []
        for node in unfinished:
            status = self[node].status
            awaited = status.awaited if status and status.attempt == attempt else {}
            children = (tree.ids[child] for child in tree.children[tree.index[node]])
            below = [child for child in children if self.tokens[child] in awaited]
            unfinished += below
            found += [] if below else [node]
        return found
