"""Looks at every host before anything is changed."""

import json
import secrets
import socket
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from basestation.planning.prepared import broker_of
from basestation.scenario.keys import Scenario
from deploy.hosts.facts import Facts, Problem
from deploy.hosts.hosts_file import Host, is_address
from deploy.hosts.paths import BROKER
from deploy.hosts.placement import Placement
from deploy.hosts.site import Site, reached
from deploy.hosts.ssh import Shell, last_words, on_each
from deploy.install.preflight import HostRole, problems
from deploy.services import mosquitto
from deploy.services.access import LOOPBACK, Route
from deploy.services.units import File
from node_agent.errors import BadInput
from node_agent.mqtt.broker import Broker
from node_agent.mqtt.session import check_broker
from node_agent.runtime.event_loop import run


@dataclass(frozen=True)
class Checkup:
    """By host. `facts` has only the hosts on which we are root."""

    facts: dict[str, Facts]
    problems: dict[str, list[Problem]]

    @property
    def failures(self) -> dict[str, str]:
        return {name: "; ".join(map(str, found)) for name, found in self.problems.items() if found}


def find_route(site: Site, scenario: Scenario, placement: Placement) -> Route:
    if theirs := broker_of(scenario):
        _try_credentials(theirs)
        return Route(theirs, None)
    host = site.cluster.host(placement.broker)
    address = host.address or site.shell(host).hostname()
    if not is_address(address):
        raise BadInput(
            f"{site.cluster.source}: other hosts cannot reach the broker at {address!r}; "
            f"give host {host.name!r} an `address`"
        )
    return Route(Broker(address, site.cluster.broker_port, tls=True), host.name)


def examine(site: Site, placement: Placement, route: Route) -> Checkup:
    def way(host: Host) -> tuple[str, int]:
        broker = route.seen_from(host.name)
        return broker.host, broker.port

    surveys = site.survey(broker=way)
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
    checkup = Checkup(facts, found)
    if route.host is None:
        _try_from_hosts(site, checkup, lambda host: route.broker)
    return checkup


def try_our_broker(site: Site, route: Route, checkup: Checkup) -> None:
    """Only one that runs with the certificate that `up` would give it. Any other is to change."""
    facts = checkup.facts.get(route.host or "")
    if facts is None or not _serves(facts) or "broker" not in site.memory():
        return
    authority, path = site.authority, f"{site.paths.folder(BROKER)}/identity.pem"
    identity = File(authority.server([route.broker.host, LOOPBACK]).read_bytes(), 0o600)
    if facts.files.get(path) != identity.seal:
        return

    def as_guest(host: Host) -> Broker:
        guest = authority.client(mosquitto.user_of("check", host.name))
        return replace(
            route.seen_from(host.name), ca_file=str(authority.ca_file), cert_file=str(guest)
        )

    _try_from_hosts(site, checkup, as_guest)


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


def _try_credentials(broker: Broker) -> None:
    """The workstation need not be able to reach the user's broker, but often it can."""
    broker.tls_context  # noqa: B018
    try:
        socket.create_connection((broker.host, broker.port), 3).close()
    except OSError:
        return
    run(check_broker(broker, f"check-{secrets.token_hex(4)}"))
