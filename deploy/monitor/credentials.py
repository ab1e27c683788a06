"""The way in to the broker for those who only read."""

import contextlib
import fcntl
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from deploy.hosts.site import Site
from deploy.services import mosquitto
from node_agent.errors import BadInput, RootwardError
from node_agent.mqtt.broker import Broker
from node_agent.protocol.topics import SAMPLES


def watcher(site: Site) -> AbstractContextManager[Broker]:
    """The deployment's broker, with a credential that no other watcher is using."""
    all_taken = f"{len(mosquitto.WATCHERS)} watchers are running already; close one"
    return _as_free_user(site, mosquitto.WATCHERS, all_taken)


def sampler(site: Site) -> AbstractContextManager[Broker]:
    """The deployment's broker, with the one credential that gets raw samples."""
    return _as_free_user(site, [SAMPLES], "another `rootward samples` is running; wait for it")


@contextlib.contextmanager
def _as_free_user(site: Site, users: Sequence[str], all_taken: str) -> Iterator[Broker]:
    broker, ours = _deployed_broker(site)
    if not ours:
        yield broker
        return
    for user in users:
        with (site.home / f"{user}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield _as_user(site, broker, user)
            return
    raise RootwardError(all_taken)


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
    authority = site.authority
    return replace(broker, ca_file=str(authority.ca_file), cert_file=str(authority.client(user)))


def _deployed_broker(site: Site) -> tuple[Broker, bool]:
    memory = site.memory()
    if "broker" not in memory:
        raise BadInput(
            f"{site.paths.name!r} was not deployed from {site.cluster.source} on this machine; "
            "run `rootward deploy up`"
        )
    return Broker(**memory["broker"]), memory["ours"]
