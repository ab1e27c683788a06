"""Which hosts run a hop broker, and at which URL each parent's children publish.

The URLs follow from the scenario and the hosts file alone, and not from what is working today. A
child that cannot use one goes through the basestation's broker, and the round's record says so.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from deploy.hosts.facts import Problem
from deploy.hosts.hosts_file import Cluster, Host, is_address, is_loopback
from deploy.hosts.placement import Placement
from deploy.services.access import Route
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker

HOP_CHECK = "parent's broker"
TURN_OFF = "or set hop_brokers = false"


@dataclass(frozen=True)
class Hops:
    """`urls` is the network's `brokers` column. The other fields are by host.

    `ours` is the broker that a host runs for all of its parents, and `used` are the hop brokers at
    which its nodes keep a session. A host is in `problems` if it should have a broker and cannot.
    """

    urls: tuple[str | None, ...] | None = None
    ours: dict[str, Broker] = field(default_factory=dict)
    used: dict[str, list[Broker]] = field(default_factory=dict)
    problems: dict[str, Problem] = field(default_factory=dict)

    def added_to(self, prepared: PreparedRun) -> PreparedRun:
        network = replace(prepared.model.network, brokers=self.urls)
        return replace(prepared, model=replace(prepared.model, network=network))


def plan_hops(
    cluster: Cluster,
    network: Network,
    placement: Placement,
    route: Route,
    address_of: Callable[[Host], str],
) -> Hops:
    """Agents show every broker one credential, so the brokers are all ours or all the user's."""
    where = [placement.host_of(node) for node in network.ids]
    central = route.seen_from(placement.basestation)
    if route.host is None:
        return Hops(network.brokers, used=_used(network, network.brokers, where, central))
    hops = Hops()
    if cluster.hop_brokers and {*where} != {route.host}:
        parents = {where[i] for i, children in enumerate(network.children) if children}
        hosts = [host for host in cluster.hosts if host.name in parents - {route.host}]
        ours, problems = _addressed({h.name: address_of(h).lower() for h in hosts}, route.broker)
        # A client's id is its user's name, so a second session at the basestation's broker, under
        # another spelling, would end the first. Only the basestation's own spelling opens none.
        urls = tuple(
            ours.get(host, central).url.lower() if children else None
            for host, children in zip(where, network.children, strict=True)
        )
        hops = Hops(urls, ours, _used(network, urls, where, central), problems)
    _refuse_others(network, hops)
    return hops


def _addressed(
    addresses: dict[str, str], central: Broker
) -> tuple[dict[str, Broker], dict[str, Problem]]:
    """A broker's certificate is for its address, so that address must be no other broker's."""
    ours, problems = {}, {}
    holders = Counter([*addresses.values(), central.host.lower()])
    for host, address in addresses.items():
        if is_address(address) and holders[address] == 1 and not is_loopback(address):
            ours[host] = Broker(address, central.port, tls=True)
        else:
            cause = f"{address!r} does not lead other hosts to this one alone"
            fix = f"give it an `address` of its own, {TURN_OFF}"
            problems[host] = Problem(HOP_CHECK, cause, fix)
    return ours, problems


def _used(
    network: Network, urls: tuple[str | None, ...] | None, where: list[str], central: Broker
) -> dict[str, list[Broker]]:
    used: dict[str, dict[Broker, None]] = {}
    for parent, url in enumerate(urls or ()):
        if url and (broker := central.at(url)).url != central.url.lower():
            for child in network.children[parent]:
                for host in (where[parent], where[child]):
                    used.setdefault(host, {})[broker] = None
    return {host: list(brokers) for host, brokers in used.items()}


def _refuse_others(network: Network, hops: Hops) -> None:
    """The table of a fetched run names our own brokers, and may be deployed again."""
    for i, url in enumerate(network.brokers or ()):
        if url and url != (hops.urls and hops.urls[i]):
            raise BadInput(
                f"[network] the node table gives {network.ids[i]!r} the broker {url}, which this "
                "deployment would not run; remove the `broker` column, or give your own broker "
                "for the basestation too, as [run] broker"
            )
