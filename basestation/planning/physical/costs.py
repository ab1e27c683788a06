"""A node's share of the hardware, for the schedulers that look at one node at a time."""

from collections.abc import Sequence

from basestation.network.tree import Network
from basestation.planning.groups import partials_by_node
from basestation.planning.hardware import Hardware
from basestation.planning.physical import standards
from basestation.planning.physical.sizes import CHUNK_BYTES, PACKET_BYTES, LinkSizes
from node_agent.model.config import Costs, MeasuredPartial


def node_costs(hardware: Hardware, network: Network, units: Sequence[int]) -> list[Costs]:
    made = partials_by_node(hardware, network, units)
    one_broker = not hardware.follows_tree(network) and network.depth[-1] > 1
    # Seconds for a byte, for a frame and of delay: over each link, and from each node to the root.
    links = [(0.0, 0.0, 0.0), *(_link(hardware, network, i) for i in range(1, len(network)))]
    paths, costs = list(links), []
    for i, parent in enumerate(network.parent):
        above = paths[max(parent, 0)]
        byte_s, frame_s, delay_s = links[i]
        paths[i] = above[0] + byte_s, above[1] + frame_s, above[2] + delay_s
        if not hardware.is_direct(network, i):
            byte_s, frame_s, delay_s = (a + b for a, b in zip(paths[i], above, strict=True))
        slowness = hardware.slowness(network, i)
        envelope = LinkSizes(hardware, network, i).data + PACKET_BYTES + CHUNK_BYTES
        # These schedulers count three `merge_s` for taking in a partial, which is one reduce.
        partials = [
            MeasuredPartial(readings, size, (merge_s + hardware.reduce_s / 3) * slowness)
            for readings, size, merge_s in made[i].points
        ]
        costs.append(
            Costs(
                reading_s=hardware.reading_s * slowness,
                reading_bytes=hardware.reading_bytes,
                partials=partials,
                byte_s=byte_s + frame_s / standards.MSS,
                message_s=envelope * byte_s + frame_s + 2 * hardware.handling_s(i),
                delay_s=delay_s + hardware.waking_s(parent) * bool(i),
                shared=hardware.shared or one_broker,
                lift_s=hardware.lift_s * slowness,
                fan_in_s=hardware.fan_in_s * slowness,
            )
        )
    return costs


def _link(hardware: Hardware, network: Network, i: int) -> tuple[float, float, float]:
    bits_s, tries = hardware.bits_s(network, i), network.t_n[i] / hardware.t_n
    byte_s, frame_s = 8 / bits_s, standards.FRAME_HEADERS * 8 / bits_s
    if hardware.shared:
        radio = standards.radio(bits_s, hardware.medium, ad_hoc=bool(network.delivery))
        # TCP's acknowledgement takes a turn too.
        frame_s = 2 * radio.segment_s(0, bits_s)
        byte_s = (radio.segment_s(radio.mss, bits_s) - frame_s / 2) / radio.mss
    return tries * byte_s, tries * frame_s, hardware.delay_s(network, i)
