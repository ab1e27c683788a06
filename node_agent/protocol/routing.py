"""Chooses the broker through which a node talks to each of its neighbours. Free of I/O.

A parent may have a broker of its own, a *hop broker*, so that its children's data crosses one link
and no other. The basestation's broker reaches everyone, so it can always stand in. A link is
therefore in one of two states, and no round depends on a hop broker:

detour  Messages go through the basestation's broker. Every link begins like this. The child sends
        a Hello through the hop broker when it is assigned, when it connects and at each Start, and
        the parent does so when it is assigned or connects.
direct  The child has heard its parent through the hop broker, and sends everything that way. It
        goes back to the detour when that session ends, or when its polls go unanswered while no
        data moves anywhere, which is how a frozen or unreachable broker shows. Near a deadline,
        one unanswered Hello is enough, so a child that has sent nothing yet finds out too.

The child decides, and the parent answers on whichever way the child's last message came. What a
change of way loses or reorders, the transport makes up for.

Idle connections are checked only every 120 s or four rounds, whichever is longer. For the
basestation's broker, that interval is multiplied by the node's depth.
"""

from collections.abc import Callable

from node_agent.protocol.messages import Hello, TreePosition

_POLLS_ALLOWED = 2

# Sends a message to a neighbour through the broker at a URL, or through the basestation's.
SendVia = Callable[[str | None, str, Hello], None]


class Router:
    def __init__(self, send: SendVia) -> None:
        # The hop brokers at which the driver is to keep a session.
        self.urls: set[str] = set()
        self._send = send
        self._parent: str | None = None
        # The hop broker of each neighbour that has one in common with this node.
        self._brokers: dict[str, str] = {}
        self._connected: set[str] = set()
        self._direct: set[str] = set()
        self._unanswered_polls = 0

    @property
    def on_detour(self) -> bool:
        """Whether the parent has a broker that this node's packets do not go through."""
        return self._parent in self._brokers and self._parent not in self._direct

    def via(self, neighbour: str | None) -> str | None:
        return self._brokers[neighbour] if neighbour in self._direct else None

    def assign(self, position: TreePosition) -> bool:
        """True if the link to the parent is a new one, and is yet to be tried."""
        brokers = dict.fromkeys(position.children, position.broker) if position.broker else {}
        if position.parent and position.parent_broker:
            brokers[position.parent] = position.parent_broker
        kept = {name for name, url in brokers.items() if self._brokers.get(name) == url}
        self._parent, self._brokers, self.urls = position.parent, brokers, set(brokers.values())
        self._direct &= kept
        self._connected &= self.urls
        for neighbour in brokers:
            self._greet(neighbour)
        return self.on_detour and self._parent not in kept

    def connected(self, url: str) -> None:
        self._connected.add(url)
        for neighbour in self._at(url):
            self._greet(neighbour)

    def disconnected(self, url: str) -> None:
        self._connected.discard(url)
        for neighbour in self._at(url):
            self._take_detour(neighbour)

    def heard(self, sender: str, message: object, directly: bool) -> None:
        if (url := self._brokers.get(sender)) is None:
            return
        if directly and url in self._connected:
            self._direct.add(sender)
            self._unanswered_polls *= sender != self._parent
            if isinstance(message, Hello) and not message.is_answer:
                self._send(url, sender, Hello(is_answer=True))
        elif sender != self._parent:
            self._direct.discard(sender)

    def try_parent_again(self) -> None:
        if self._parent in self._brokers:
            self._greet(self._parent)

    def polling_in_vain(self) -> None:
        """The parent is about to be polled, and the basestation has seen no data move."""
        self._unanswered_polls += 1
        if self._parent and self._unanswered_polls > _POLLS_ALLOWED:
            self._take_detour(self._parent)

    def check_parent(self) -> None:
        """A deadline is near, and no data moves. The parent has until the next check to answer."""
        if self._parent is None or self._parent not in self._direct:
            return
        if self._unanswered_polls:
            self._take_detour(self._parent)
        else:
            self._unanswered_polls = 1
            self._send(self._brokers[self._parent], self._parent, Hello(is_answer=False))

    def _at(self, url: str) -> list[str]:
        return [neighbour for neighbour, each in self._brokers.items() if each == url]

    def _greet(self, neighbour: str) -> None:
        url = self._brokers[neighbour]
        if url in self._connected and neighbour not in self._direct:
            self._send(url, neighbour, Hello(is_answer=False))

    def _take_detour(self, neighbour: str) -> None:
        if neighbour in self._direct:
            self._direct.remove(neighbour)
            if neighbour == self._parent:
                self._send(None, neighbour, Hello(is_answer=True))
