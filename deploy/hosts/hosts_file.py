"""The user's hosts, from a TOML file."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from basestation.scenario.loading import read_toml
from basestation.scenario.values import nearest
from node_agent.errors import BadInput

# Beside MQTT's own 1883 and 8883, which the user's broker may have.
DEFAULT_PORT = 18883
MAX_HOSTS = 1000

_KINDS: dict[type, str] = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list in brackets",
    dict: "a table",
}
_CLUSTER_KEYS = {
    "hosts": dict,
    "basestation": str,
    "broker": str,
    "broker_port": int,
    "hop_brokers": bool,
    "ssh_config": str,
    "requires": list,
    "system_packages": bool,
    "readers": list,
}
_HOST_KEYS = {"ssh": str, "port": int, "nodes": list, "address": str, "pure_python": bool}


@dataclass(frozen=True)
class Host:
    """`name` is any text. `address` is how other hosts reach this one, if not as SSH does."""

    name: str
    target: str
    ssh_options: tuple[str, ...] = ()
    nodes: tuple[str, ...] | None = None
    address: str | None = None
    pure_python: bool = False


@dataclass(frozen=True)
class Cluster:
    """`basestation` and `broker` name hosts, where the user chose them."""

    source: Path
    hosts: tuple[Host, ...]
    basestation: str | None = None
    broker: str | None = None
    broker_port: int = DEFAULT_PORT
    requires: tuple[str, ...] = ()
    system_packages: bool = False
    readers: tuple[str, ...] = ()
    hop_brokers: bool = True

    def host(self, name: str) -> Host:
        for host in self.hosts:
            if host.name == name:
                return host
        known = [host.name for host in self.hosts]
        raise BadInput(f"{self.source}: there is no host {name!r}; {nearest(name, known)}")


def read_hosts(path: Path) -> Cluster:
    tables = read_toml(path)
    _check_keys(tables, _CLUSTER_KEYS, str(path))
    options: tuple[str, ...] = ()
    if "ssh_config" in tables:
        config = (path.parent / Path(tables["ssh_config"]).expanduser()).absolute()
        if not config.is_file():
            raise BadInput(f"{config}: no such file; check ssh_config in {path}")
        options = "-F", str(config)
    hosts = [make_host(path, name, e, options) for name, e in tables.get("hosts", {}).items()]
    return make_cluster(path, hosts, tables)


def make_host(source: Path, name: str, entry: Any, options: tuple[str, ...]) -> Host:
    where = f"{source}: host {name!r}"
    keys = {"ssh": entry} if isinstance(entry, str) else entry
    if name in _CLUSTER_KEYS and not isinstance(entry, dict) and "@" not in str(entry):
        raise BadInput(f"{source}: {name} is a setting, and not a host; move it above [hosts]")
    if not isinstance(keys, dict):
        raise BadInput(f'{where} cannot be {entry!r}; give its SSH target, as "pi@pi1.local"')
    if any(isinstance(value, dict) for value in keys.values()) or (
        keys and keys.keys() <= {"local", "lan"}
    ):
        raise BadInput(f"{where} holds a table; put a name that has dots in quotes")
    _check_keys(keys, _HOST_KEYS, where)
    target = keys.get("ssh", name)
    if not re.fullmatch(r"(?!-)[\w.@:%+/-]+", target):
        raise BadInput(f'{where}: {target!r} is no SSH target; write it as ssh = "user@host"')
    if target.count(":") == 1 and "/" not in target:
        raise BadInput(f"{where}: give the port of {target!r} apart, as port = 22")
    if "port" in keys:
        options = *options, "-p", str(_port(keys["port"], where))
    if "address" in keys and not is_address(keys["address"]):
        raise BadInput(f"{where}: address cannot be {keys['address']!r}; give a name or an IP")
    nodes = _texts(keys["nodes"], f"{where}: nodes") if "nodes" in keys else None
    return Host(name, target, options, nodes, keys.get("address"), keys.get("pure_python", False))


def make_cluster(source: Path, hosts: list[Host], keys: Mapping[str, Any]) -> Cluster:
    settings = {name: value for name, value in keys.items() if name not in ("hosts", "ssh_config")}
    _check_keys(settings, _CLUSTER_KEYS, str(source))
    if not hosts:
        raise BadInput(f'{source} names no host; add a line pi1 = "pi@pi1.local" under [hosts]')
    if len(hosts) > MAX_HOSTS:
        raise BadInput(f"{source}: over the limit of {MAX_HOSTS:,} hosts; use fewer")
    for name in ("requires", "readers"):
        settings[name] = _texts(settings.get(name, []), f"{source}: {name}")
    cluster = Cluster(source, tuple(hosts), **settings)
    _port(cluster.broker_port, str(source))
    if cluster.broker_port < 1024:
        raise BadInput(f"{source}: the broker is unprivileged; give a broker_port above 1023")
    for chosen in (cluster.basestation, cluster.broker):
        if chosen is not None:
            cluster.host(chosen)
    for reader in cluster.readers:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", reader):
            raise BadInput(f"{source}: a reader cannot be {reader!r}; use letters, digits, - and _")
    return cluster


def is_ip(address: str) -> bool:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return False
    return True


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback if is_ip(address) else address == "localhost"


def is_address(text: str) -> bool:
    return is_ip(text) or bool(re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}", text, re.ASCII))


def _check_keys(given: Mapping[str, Any], known: Mapping[str, type], where: str) -> None:
    for name, value in given.items():
        if name not in known:
            raise BadInput(f"{where}: unknown key {name!r}; {nearest(name, known)}")
        if type(value) is not known[name]:
            raise BadInput(f"{where}: {name} cannot be {value!r:.60}; give {_KINDS[known[name]]}")


def _port(port: int, where: str) -> int:
    if not 0 < port < 65536:
        raise BadInput(f"{where}: a port cannot be {port}; give one from 1 to 65535")
    return port


def _texts(values: list[Any], where: str) -> tuple[str, ...]:
    for value in values:
        if type(value) not in (str, int):
            raise BadInput(f"{where} cannot hold {value!r:.60}; put it in quotes")
    return tuple(dict.fromkeys(map(str, values)))
