"""Merges the children's packets in the order of their arrival."""

import heapq

from node_agent.model.buffer import Packet, Tally

NEVER = 1 << 63
# A child, its packet's number, the tick from which that counts, and the tick at which it came.
Arrival = tuple[int, int, int, int]


class Inbox:
    def __init__(self, children: int, paced: bool) -> None:
        self.arrivals: list[Arrival] = []
        # The next sequence number of each child whose last packet is still to come.
        self.awaited = dict.fromkeys(range(children), 0)
        self._paced = paced
        self._queue: list[tuple[int, int, int, Packet]] = []
        self._stamps = [(0, child, 0) for child in range(children)] if paced else []
        self._tallies: list[Tally] = []
        self._size = self._recovered = 0

    def add(self, child: int, packet: Packet, now: int, size: int, again: bool = False) -> None:
        """Each child's packets must come once each and in order."""
        if (seq := self.awaited.get(child)) is None:
            return
        self._size += size
        self._recovered += again
        at = packet.stamp if self._paced else now
        heapq.heappush(self._queue, (at, child, seq, packet))
        self.arrivals.append((child, seq, at, now))
        if packet.tally is not None:
            self._tallies.append(packet.tally)
            del self.awaited[child]
        else:
            self.awaited[child] += 1
            if self._paced:
                heapq.heappush(self._stamps, (at, child, seq + 1))

    def tally(self, lacking: dict[str, str], skipped: int) -> Tally:
        """The children's tallies, with the node's own part."""
        messages, size, recovered = len(self.arrivals), self._size, self._recovered
        lacking = dict(lacking)
        for tally in self._tallies:
            messages += tally.messages
            size += tally.size
            recovered += tally.recovered
            lacking |= tally.lacking
            skipped += tally.skipped
        return Tally(messages, size, recovered, lacking, skipped)

    def horizon(self) -> int:
        """The tick up to which every arrival is known."""
        while self._stamps:
            stamp, child, awaited = self._stamps[0]
            if self.awaited.get(child) == awaited:
                return stamp
            heapq.heappop(self._stamps)
        return NEVER

    def next_at(self) -> int | None:
        return self._queue[0][0] if self._queue else None

    def take(self, until: int) -> list[Packet]:
        """Packets up to and including that tick. Ties go by the order of the children."""
        taken = []
        while self._queue and self._queue[0][0] <= until:
            taken.append(heapq.heappop(self._queue)[3])
        return taken
