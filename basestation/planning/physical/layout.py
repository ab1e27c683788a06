"""From a model to the rows with which each of its rounds begins."""

from typing import NamedTuple

from basestation.planning.model import Model
from basestation.planning.physical import standards
from basestation.planning.physical.hardware import Hardware
from basestation.planning.physical.sizes import CHUNK_BYTES, PACKET_BYTES, TALLY_BYTES, LinkSizes
from basestation.planning.physical.state import Contention, Link, Node, Point, Stream, World
from node_agent.model.names import node_key
from node_agent.protocol import wire
from node_agent.protocol.transport import Window


class Layout(NamedTuple):
    world: list[World]
    nodes: list[Node]
    links: list[Link]
    streams: list[Stream]
    points: list[Point]
    contention: list[Contention]
    heard: list[int]


def lay_out(model: Model) -> Layout:
    hardware, network = model.hardware, model.network
    assert hardware is not None
    rates = [hardware.bits_s(network, i) for i in range(1, len(network))]
    radio = standards.radio(hardware.link_bits_s or min(rates, default=1e6))
    links, heard = _links(model, hardware)
    world = World(
        packet=model.job.packet,
        max_body=wire.max_body(hardware.max_message),
        reading_bytes=float(hardware.reading_bytes),
        packet_bytes=PACKET_BYTES,
        chunk_bytes=CHUNK_BYTES,
        tally_bytes=TALLY_BYTES,
        tls_bytes=standards.TLS_RECORD * hardware.tls,
        jitter=model.jitter,
        wifi=hardware.wifi,
        all_hear=not heard,
        preamble_s=radio.preamble_s,
        slot_s=radio.slot_s,
        gap_s=radio.gap_s,
        mac_ack_s=radio.mac_ack_s,
    )
    nodes = [_node(model, hardware, i) for i in range(len(network))]
    streams = [
        Stream(*ends)
        for i, parent in enumerate(network.parent)
        for ends in ((i, 0), (0, i), (i, parent), (parent, i))
    ]
    measured = zip(hardware.partial_readings, hardware.partial_bytes, hardware.merge_s, strict=True)
    points = [Point(*map(float, each)) for each in measured]
    odds = standards.contention(radio.window) if hardware.wifi else []
    return Layout([world], nodes, links, streams, points, [Contention(*o) for o in odds], heard)


def _node(model: Model, hardware: Hardware, i: int) -> Node:
    network, window = model.network, Window()
    sizes, slowdown = LinkSizes(hardware, network, i), hardware.slowness(network, i)
    return Node(
        parent=network.parent[i],
        key=node_key(network.ids[i]),
        direct=hardware.is_direct(network, i),
        reading_s=hardware.reading_s,
        slowdown=slowdown,
        message_s=hardware.handling_s(i),
        handover_s=2 * hardware.handling_s(i) * hardware.reduces_apart,
        data_bytes=sizes.data,
        ack_bytes=sizes.ack,
        progress_bytes=sizes.progress,
        unfinished=len(network.children[i]),
        raw=network.units[i],
        unreduced=network.units[i] > 0,
        window=window.size,
        window_rate=window.segment / window.segment_s,
    )


def _links(model: Model, hardware: Hardware) -> tuple[list[Link], list[int]]:
    network = model.network
    links = [Link()] + [
        Link(
            8 / hardware.bits_s(network, i),
            network.t_n[i] / hardware.t_n,
            hardware.delay_s(network, i),
        )
        for i in range(1, len(network))
    ]
    heard: list[int] = []
    if hardware.wifi and network.mesh:
        near = [
            {*below, max(up, 0)} for up, below in zip(network.parent, network.children, strict=True)
        ]
        for sender, receiver, _ in network.mesh:
            if sender in network.index and receiver in network.index:
                near[network.index[sender]].add(network.index[receiver])
                near[network.index[receiver]].add(network.index[sender])
        for i, link in enumerate(links):
            link.first_heard = len(heard)
            heard += sorted(near[i] - {i})
            link.end_heard = len(heard)
    return links, heard
