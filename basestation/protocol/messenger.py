"""Turns what the basestation says into payloads, and payloads into what the nodes say."""

from basestation.protocol.roster import Member, Roster
from node_agent.protocol import messages as m
from node_agent.protocol import wire
from node_agent.protocol.topics import BASE, Topics, sender_of

_MAX_STRANGERS = 10


class Messenger:
    """`outbox` has topics and payloads to publish, and `dropped` counts malformed messages.

    `strangers` are tokens of senders that are not in the network, and were not `pruned` from it.
    """

    def __init__(self, roster: Roster, topics: Topics, max_message: int, pruned: set[str]) -> None:
        self.outbox: list[tuple[str, bytes]] = []
        self.dropped = 0
        self.strangers: set[str] = set()
        self._roster, self._topics = roster, topics
        self._max_message, self._pruned = max_message, pruned
        self._decoder = wire.Decoder()

    def send(self, recipient: str | None, message: m.Message) -> None:
        """To the node with that token, or to all."""
        topic = self._topics.to(recipient, BASE) if recipient else self._topics.everyone
        payloads = wire.encode_within(message, self._max_message)
        self.outbox += ((topic, payload) for payload in payloads)

    def open(self, topic: str, payload: bytes) -> tuple[Member, m.Message] | None:
        """The sender and its message, unless that is unsound or only a fragment."""
        sender = sender_of(topic)
        member = self._roster.everyone.get(sender)
        if member is None:
            if len(self.strangers) < _MAX_STRANGERS and sender not in self._pruned:
                self.strangers.add(sender[:40])
            return None
        try:
            message = self._decoder.decode(sender, payload)
        except wire.Malformed as error:
            self.dropped += 1
            if isinstance(error, wire.OtherVersion) and not member.health.present:
                member.refusal = (
                    f"its agent speaks version {error.version} of the protocol, and the "
                    f"basestation {wire.VERSION}; install the same Rootward on both"
                )
            return None
        return None if message is None else (member, message)
