"""The messages before and after a round: its Start, and with one broker its traces.

Rounds that are booked have no Start. Their bookings and checks of the clocks are too rare to count.

They do not meet the round's data, so they are added up rather than simulated.

A node's clock is behind by the time that the Start takes to reach it, so the node begins that much
late. Starts queue behind one another when they leave one broker or one radio. A timer adds half a
millisecond.
"""

import math
from collections.abc import Sequence

from basestation.planning.model import Model
from basestation.planning.physical.sizes import LinkSizes
from basestation.planning.physical.standards import FRAME_HEADERS, MSS, WIFI_HEADERS
from basestation.planning.physical.state import Tables


class ControlTraffic:
    def __init__(self, model: Model, layout: Tables) -> None:
        assert model.hardware is not None
        network = model.network
        self._network, self._layout, self._world = network, layout, layout.world[0]
        self._follows_tree = model.hardware.follows_tree(network)
        self._is_booked = model.hardware.booked
        self._sizes = [LinkSizes(model.hardware, network, i) for i in range(len(network))]

    def clocks_behind(self) -> list[float]:
        """Each node's clock is behind by the time that a Start takes to reach it."""
        if self._is_booked:
            return [0.0] * len(self._network)
        return self._passed_on() if self._follows_tree else self._broadcast()

    def _passed_on(self) -> list[float]:
        """Each parent passes the Start on. A radio sends to one child at a time.

        A child's radio first sends TCP's acknowledgement of its own Start. Other radios' frames
        come between only by chance, and a clock keeps the quickest Start that it has seen.
        """
        nodes, world = self._layout.nodes, self._world
        late, free_at = [0.0], [0.0] * len(nodes)
        for i, parent in enumerate(self._network.parent[1:], 1):
            queue = parent if world.wifi else i
            begins = max(late[parent] + nodes[parent].message_s, free_at[queue])
            sent = free_at[queue] = begins + self._start_s(i, i)
            free_at[i] = sent + self._frame_s(i, 0) * world.wifi
            late.append(sent + self._layout.links[i].delay_s + nodes[i].wake_s + nodes[i].message_s)
        return late

    def _broadcast(self) -> list[float]:
        """One broker sends each node a Start of its own. They queue, in no useful order."""
        nodes, count = self._layout.nodes, len(self._network)
        late, free_at = [0.0] * count, [0.0] * count
        for i in sorted(range(1, count), key=lambda i: nodes[i].key):
            path = [i]
            while parent := nodes[path[-1]].parent:
                path.append(parent)
            at = nodes[0].message_s
            for link in reversed(path):
                # With Wi-Fi, all of them wait for the root's one radio.
                queue = 0 if self._world.wifi and link == path[-1] else link
                free_at[queue] = max(at, free_at[queue]) + self._start_s(i, link)
                at = free_at[queue] + self._layout.links[link].delay_s
            late[i] = at + nodes[i].wake_s + nodes[i].message_s
        return late

    def _start_s(self, i: int, link: int) -> float:
        """The time for which the Start of node `i` takes that link."""
        frame_s = self._frame_s(link, self._sizes[i].start + self._world.tls_bytes)
        return max(0.0, frame_s - float(self._layout.links[link].burst_s))

    def _frame_s(self, link: int, payload: float) -> float:
        world, turn_s = self._world, 0.0
        if world.wifi:
            backoff_s = self._layout.contention[1].slots * world.slot_s
            turn_s = world.gap_s + backoff_s + world.mac_ack_s
        return self._link_s(link, payload, 1) + turn_s

    def totals(self, actions: Sequence[int], packets: Sequence[int]) -> list[list[float]]:
        """The last five columns of a `Prediction`, given what each node did in the round."""
        network, tls, count = self._network, self._world.tls_bytes, len(self._network)
        up, down, frames, computing, sending, receiving = ([0.0] * count for _ in range(6))
        for i in range(count - 1, 0, -1):
            sizes, parent = self._sizes[i], network.parent[i]
            message_s = self._layout.nodes[i].message_s
            # Each segment is acknowledged, so as many frames go up as down.
            if not self._is_booked:
                down[i] += sizes.start + tls
                frames[i] += 1
                computing[i] += message_s
                if self._follows_tree:
                    computing[parent] += self._layout.nodes[parent].message_s
            if not self._follows_tree:
                computing[i] += 2 * message_s
                computing[0] += self._layout.nodes[0].message_s
                trace = sizes.trace(actions[i], sum(packets[c] for c in network.children[i])) + tls
                down[i] += sizes.trace_request + tls
                up[i] += trace
                # The trace's first segment also acknowledges the request.
                frames[i] += math.ceil(trace / MSS) + 0.5
                for column in (up, down, frames) if parent else ():
                    column[parent] += column[i]
            up_s, down_s = self._link_s(i, up[i], frames[i]), self._link_s(i, down[i], frames[i])
            sending[i] += up_s
            receiving[parent] += up_s
            sending[parent] += down_s
            receiving[i] += down_s
            up[i] += frames[i] * FRAME_HEADERS
            down[i] += frames[i] * FRAME_HEADERS
        return [up, down, computing, sending, receiving]

    def _link_s(self, i: int, payload: float, frames: float) -> float:
        link, world = self._layout.links[i], self._world
        headers, fixed_s = (WIFI_HEADERS, world.preamble_s) if world.wifi else (FRAME_HEADERS, 0)
        once_s = (payload + frames * headers) * link.byte_s + frames * fixed_s
        return float(link.transmissions * once_s)
