"""Looks at every host before anything is changed."""

import json
import secrets
import socket
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from basestation.planning.prepared import broker_of
from basestation.scenario.keys import Scenario
from deploy.hosts.facts import Facts, Problem
from deploy.hosts.hosts_file import Host, is_address
from deploy.hosts.paths import BROKER
from deploy.hosts.placement import Placement
from deploy.hosts.site import Site, reached
from deploy.hosts.ssh import Shell, last_words, on_each
from deploy.install.preflight import HostRole, hop_host_problem, hop_path_problem, problems
from deploy.services import mosquitto
from deploy.services.access import Route, broker_identity
from deploy.services.hops import HOP_CHECK, Hops
from deploy.services.units import File
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import check_broker
from node_agent.runtime.event_loop import run


@dataclass(frozen=True)
class Checkup:
    """By host. `facts` has only the hosts on which we are root.

    `detours` are the problems of hop brokers. No round depends on those, so they stop no `up`.
    """

    facts: dict[str, Facts]
    problems: dict[str, list[Problem]]
    detours: dict[str, list[Problem]] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, str]:
        return {name: "; ".join(map(str, found)) for name, found in self.problems.items() if found}


def find_route(site: Site, scenario: Scenario, placement: Placement) -> Route:
    if theirs := broker_of(scenario):
        _try_credentials(theirs)
        return Route(theirs, None)
    host = site.cluster.host(placement.broker)
    address = site.address_of(host)
    if not is_address(address):
        raise BadInput(
            f"{site.cluster.source}: other hosts cannot reach the broker at {address!r}; "
            f"give host {host.name!r} an `address`"
        )
    return Route(Broker(address, site.cluster.broker_port, tls=True), host.name)


def examine(site: Site, placement: Placement, route: Route, hops: Hops) -> Checkup:
    def way(host: Host) -> tuple[str, int]:
        broker = route.seen_from(host.name)
        return broker.host, broker.port

    surveys = site.survey(broker=way, hops=lambda host: hops.used.get(host.name, ()))
    facts, found, machines = reached(surveys), {}, dict[str, str]()
    serving = facts.get(route.host or "")
    running = serving is not None and _serves(serving)
    for host in site.cluster.hosts:
        seen, problem = surveys[host.name]
        found[host.name] = [problem] if problem else []
        if seen is None:
            continue
        processes = len(placement.agents_on(host.name)) + (host.name == placement.basestation)
        is_broker = host.name == route.host
        # Where we cannot see into the broker's host, its port may be open or shut.
        expected = running if serving else seen.broker_path == "open"
        url = route.seen_from(host.name).url
        found[host.name] += problems(
            seen, HostRole(processes, url, is_broker, bool(route.host), expected)
        )
        if (twin := machines.setdefault(seen.boot_id, host.name)) != host.name:
            fix = "list it once, with all of its nodes"
            found[host.name].append(Problem("SSH", f"it is the same machine as {twin!r}", fix))
    checkup = Checkup(facts, found, _detours(facts, hops))
    if route.host is None:
        _try_from_hosts(site, checkup, lambda host: route.broker)
    return checkup


def _detours(facts: dict[str, Facts], hops: Hops) -> dict[str, list[Problem]]:
    # A broker of ours may refuse connections until it has started. Any other must be running.
    idle = {
        broker.url
        for host, broker in hops.ours.items()
        if host not in facts or not _serves_hop(facts[host], broker)
    }

    def of_host(host: str, seen: Facts) -> Iterator[Problem | None]:
        yield hops.problems.get(host)
        if host in hops.ours:
            yield hop_host_problem(seen, hops.ours[host].url)
        for url, path in seen.hop_paths.items():
            yield hop_path_problem(url, path, url not in idle, ours=bool(hops.ours))

    return {host: list(filter(None, of_host(host, seen))) for host, seen in facts.items()}


def try_our_broker(site: Site, route: Route, checkup: Checkup) -> None:
    facts = checkup.facts.get(route.host or "")
    if facts and _serves(facts) and _is_current(site, facts, route.broker, is_hop=False):
        _try_from_hosts(site, checkup, lambda h: _as_guest(site, h, route.seen_from(h.name)))


def try_hop_brokers(site: Site, hops: Hops, checkup: Checkup) -> None:
    """Each host logs in to those that its nodes use."""
    current = {
        broker.url
        for host, broker in hops.ours.items()
        if (facts := checkup.facts.get(host))
        and _serves_hop(facts, broker)
        and _is_current(site, facts, broker, is_hop=True)
    }

    def log_in(host: Host) -> list[Problem]:
        paths = checkup.facts[host.name].hop_paths
        brokers = [each for each in hops.used.get(host.name, ()) if paths[each.url] == "open"]
        if hops.ours:
            brokers = [_as_guest(site, host, each) for each in brokers if each.url in current]
        found = (try_broker(site.shell(host), broker) for broker in brokers)
        return [problem._replace(check=HOP_CHECK) for problem in found if problem]

    fit = [host for host in site.cluster.hosts if not checkup.problems[host.name]]
    for name, found in on_each(fit, log_in).items():
        checkup.detours[name] += found


def _is_current(site: Site, facts: Facts, broker: Broker, is_hop: bool) -> bool:
    """Whether it runs with the certificate that `up` would give it. Any other is to change."""
    if "broker" not in site.memory():
        return False
    identity = File(broker_identity(site.authority, broker, is_hop), 0o600)
    return facts.files.get(f"{site.paths.folder(BROKER)}/identity.pem") == identity.seal


def _as_guest(site: Site, host: Host, broker: Broker) -> Broker:
    guest = site.authority.client(mosquitto.user_of("check", host.name))
    return replace(broker, ca_file=str(site.authority.ca_file), cert_file=str(guest))


def _try_from_hosts(site: Site, checkup: Checkup, broker: Callable[[Host], Broker]) -> None:
    """A host has its own clock, Python and authorities, so the workstation cannot speak for it."""
    fit = [host for host in site.cluster.hosts if not checkup.problems[host.name]]
    for name, problem in on_each(fit, lambda h: try_broker(site.shell(h), broker(h))).items():
        checkup.problems[name] += [problem] if problem else []


def try_broker(shell: Shell, broker: Broker) -> Problem | None:
    def text(*files: str | None) -> str:
        return "\n".join(Path(file).read_text("ascii", "ignore") for file in files if file)

    way = asdict(broker)
    way |= {"ca": text(broker.ca_file), "identity": text(broker.cert_file, broker.key_file)}
    # The credentials travel in the script, on standard input, and so are in no command line.
    call = f"import json; print('\\n' + json.dumps(obstacle({way!a})))\n"
    script = Path(__file__).with_name("handshake.py").read_bytes() + call.encode()
    done = shell.run("cd /; python3 -I -", script, root=False)
    if done.returncode:
        return Problem("broker", last_words(done.stderr, 1), "run this again")
    found = json.loads(done.stdout.splitlines()[-1])
    return Problem("broker", f"{broker.url}: {found[0]}", found[1]) if found else None


def _serves(facts: Facts) -> bool:
    """Whether our broker has the port already. It may be running on the one that it had before."""
    return facts.state_of(BROKER) == "running" and facts.broker_path == "open"


def _serves_hop(facts: Facts, broker: Broker) -> bool:
    return facts.state_of(BROKER) == "running" and facts.hop_paths[broker.url] == "open"


def _try_credentials(broker: Broker) -> None:
    """The workstation need not be able to reach the user's broker, but often it can."""
    broker.tls_context  # noqa: B018
    try:
        socket.create_connection((broker.host, broker.port), 3).close()
    except OSError:
        return
    run(check_broker(broker, f"check-{secrets.token_hex(4)}"))
