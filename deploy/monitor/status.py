"""`status`, and the way in for those who only read."""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from basestation.runlog.logfile import Record
from deploy.hosts.layout import BASE
from deploy.hosts.site import Site, reached, unreached
from deploy.services import mosquitto
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker


@dataclass(frozen=True)
class Status:
    """For each host that answered, its services' states; and the last round that was logged."""

    services: dict[str, dict[str, str]]
    failures: dict[str, str]
    record: Record | None

    @property
    def healthy(self) -> bool:
        states = {state for host in self.services.values() for state in host.values()}
        complete = self.record is None or self.record["status"] == "complete"
        has_base = any("basestation" in host for host in self.services.values())
        return has_base and complete and not self.failures and states <= {"running", "finished"}


def status(site: Site) -> Status:
    surveys = site.survey()
    services, record = {}, None
    for host, facts in reached(surveys).items():
        services[host] = {facts.title_of(name): facts.state_of(name) for name in facts.services}
        if BASE in facts.services:
            record = facts.last_rounds.get("current")
    return Status(services, unreached(surveys), record)


def describe(services: dict[str, str]) -> str:
    """One host's services in a line: agents that are well are only counted."""
    well = [
        name for name, state in services.items() if name.startswith("node ") and state == "running"
    ]
    parts = [f"{name} {state}" for name, state in services.items() if name not in well]
    parts += [f"{len(well)} agent{'s' * (len(well) != 1)} running"] if well else []
    return ", ".join(parts) or "nothing is deployed"


@contextlib.contextmanager
def watcher(site: Site) -> Iterator[Broker]:
    """The deployment's broker, with a credential that no other watcher is using."""
    broker, ours = _deployed_broker(site)
    if not ours:
        yield broker
        return
    for user in mosquitto.WATCHERS:
        with (site.home / f"{user}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield _as_user(site, broker, user)
            return
    raise RootwardError(f"{len(mosquitto.WATCHERS)} watchers are running already; close one")


def reader(site: Site, name: str) -> Broker:
    """The broker, with the lasting read-only credential of one of the hosts file's `readers`."""
    broker, ours = _deployed_broker(site)
    if not ours:
        raise BadInput(f"{broker.url} is your own broker; make a user there that may read")
    if name not in site.cluster.readers:
        raise BadInput(
            f"{site.cluster.source} has no reader {name!r}; add readers = [{json.dumps(name)}] "
            "above its [hosts], and run `rootward deploy up`"
        )
    return _as_user(site, broker, mosquitto.reader_user(name))


def _as_user(site: Site, broker: Broker, user: str) -> Broker:
    vault = site.vault
    return replace(broker, ca_file=str(vault.ca_file), cert_file=str(vault.client(user)))


def _deployed_broker(site: Site) -> tuple[Broker, bool]:
    memory = site.memory()
    if "broker" not in memory:
        raise BadInput(
            f"{site.layout.name!r} was not deployed from {site.cluster.source} on this machine; "
            "run `rootward deploy up`"
        )
    return Broker(**memory["broker"]), memory["ours"]
