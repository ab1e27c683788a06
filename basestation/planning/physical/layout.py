"""From a model to the rows with which each of its rounds begins."""

from basestation.network.tree import Network
from basestation.planning.groups import partials_by_node
from basestation.planning.hardware import Hardware
from basestation.planning.model import Model, Workload
from basestation.planning.physical import standards
from basestation.planning.physical.sizes import (
    ACCOUNT_BYTES,
    CHUNK_BYTES,
    PACKET_BYTES,
    PART_BYTES,
    TALLY_BYTES,
    LinkSizes,
)
from basestation.planning.physical.standards import Contention
from basestation.planning.physical.state import (
    Link,
    NodeState,
    Share,
    Station,
    Tables,
    TcpStream,
    World,
)
from node_agent.model.config import MeasuredPartial
from node_agent.model.names import node_key
from node_agent.model.window import SPAN_S
from node_agent.protocol import wire
from node_agent.protocol.transport import Window


def lay_out(model: Model) -> Tables:
    hardware, network = model.hardware, model.network
    assert hardware is not None
    rates = [hardware.bits_s(network, i) for i in range(1, len(network))]
    bits_s = hardware.link_bits_s or min(rates, default=1e6)
    radio = standards.radio(bits_s, hardware.medium, ad_hoc=bool(network.delivery))
    links = _links(network, hardware)
    heard, odds = _hearers(network, links) if hardware.shared else ([], [])
    timings = radio._asdict()
    del timings["capture_db"], timings["lock_db"]
    world = World(
        jobs=len(model.jobs),
        max_body=wire.max_body(hardware.max_message),
        packet_bytes=PACKET_BYTES + (PART_BYTES if len(model.jobs) > 1 else 0),
        account_bytes=ACCOUNT_BYTES,
        chunk_bytes=CHUNK_BYTES,
        tally_bytes=TALLY_BYTES,
        tls_bytes=standards.TLS_RECORD * hardware.tls,
        jitter=model.jitter,
        wifi=hardware.shared,
        loses=model.loses_frames,
        all_hear=not network.mesh,
        capture=radio.capture,
        lock=radio.lock,
        **timings,
    )
    nodes = [_node(model, hardware, i) for i in range(len(network))]
    streams = [
        TcpStream(*ends)
        for i, parent in enumerate(network.parent)
        for ends in ((i, 0), (0, i), (i, parent), (parent, i))
    ]
    points = list[MeasuredPartial]()
    shares = [share for job in model.jobs for share in _shares(network, job, points)]
    contention = standards.contention(radio.window) if hardware.shared else [Contention()]
    radios = len(network) if world.wifi and world.loses else 1
    stations = [Station(window=radio.window) for _ in range(radios)]
    rows = [world], nodes, links, streams, shares, points, contention, stations
    return Tables(*rows, heard=heard, odds=odds)


def _node(model: Model, hardware: Hardware, i: int) -> NodeState:
    network, window = model.network, Window()
    sizes, slowdown = LinkSizes(hardware, network, i), hardware.slowness(network, i)
    return NodeState(
        parent=network.parent[i],
        key=node_key(network.ids[i]),
        direct=hardware.is_direct(network, i),
        slowdown=slowdown,
        message_s=hardware.handling_s(i),
        wake_s=hardware.waking_s(i),
        data_bytes=sizes.data,
        ack_bytes=sizes.ack,
        progress_bytes=sizes.progress,
        open_jobs=len(model.jobs),
        window=window.size,
        window_rate=window.size / SPAN_S,
    )


def _shares(network: Network, job: Workload, points: list[MeasuredPartial]) -> list[Share]:
    """Each node's, with the job's costs and readings. Its measured partials go to `points`."""
    costs = job.hardware
    assert costs is not None
    made, first = partials_by_node(costs, network, job.units), dict[int, int]()
    # Nodes with the same partials share one object, and its rows.
    for own in made:
        if id(own) not in first:
            first[id(own)] = len(points)
            points += own.points
    return [
        Share(
            reading_s=costs.reading_s,
            reduce_s=costs.reduce_s,
            lift_s=costs.lift_s,
            fan_in_s=costs.fan_in_s,
            finish_s=costs.finish_s * made[i].groups,
            handover_s=(2 * costs.handling_s(i) + costs.waking_s(i)) * costs.reduces_apart,
            reading_bytes=float(costs.reading_bytes),
            packet=job.sizes.packet,
            first_point=first[id(made[i])],
            last_point=first[id(made[i])] + len(made[i].points) - 1,
            unfinished=len(network.children[i]),
            raw=units,
            unreduced=units > 0,
        )
        for i, units in enumerate(job.units)
    ]


def _links(network: Network, hardware: Hardware) -> list[Link]:
    pdr = network.link_pdr
    return [Link()] + [
        Link(
            8 / hardware.bits_s(network, i),
            network.lossless_t_n[i] / hardware.t_n,
            hardware.delay_s(network, i),
            up_odds=standards.odds(pdr[i].get(parent, 1.0)),
            down_odds=standards.odds(pdr[parent].get(i, 1.0)),
            burst_s=8 * hardware.link_burst / hardware.bits_s(network, i),
        )
        for i, parent in enumerate(network.parent[1:], 1)
    ]


def _hearers(network: Network, links: list[Link]) -> tuple[list[int], list[float]]:
    """`Tables.heard` and `Tables.odds`. Each link is told where its node's are."""
    if not network.mesh:
        for link in links:
            link.end_heard = len(network)
        return list(range(len(network))), [standards.odds(1.0)] * len(network)
    near = [
        {*below, max(up, 0)} for up, below in zip(network.parent, network.children, strict=True)
    ]
    for sender, receivers in enumerate(network.link_costs):
        for receiver in receivers:
            near[sender].add(receiver)
            near[receiver].add(sender)
    heard, odds = list[int](), list[float]()
    for i, link in enumerate(links):
        hearers = sorted(near[i] - {i})
        link.first_heard, link.end_heard = len(heard), len(heard) + len(hearers)
        heard += hearers
        odds += (standards.odds(network.link_pdr[i].get(node, 1.0)) for node in hearers)
    return heard, odds
