"""What the basestation's host needs for the scenario's `[outputs]`."""

import logging
from dataclasses import fields
from pathlib import Path
from urllib.parse import urlsplit

from basestation.outputs.configured import home_assistant_broker, outputs_of
from basestation.planning.prepared import PreparedRun
from basestation.scenario.addresses import host_and_port
from basestation.scenario.keys import OutputsKeys
from deploy.hosts.hosts_file import is_loopback
from deploy.hosts.paths import BASE, HostPaths
from deploy.services.access import LOOPBACK, Access, Route
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


def check_outputs(prepared: PreparedRun, route: Route) -> None:
    """Refuse on the workstation what would only fail on the host."""
    keys = prepared.scenario.outputs
    outputs_of(prepared)
    if keys.prometheus and host_and_port(keys.prometheus)[1] < 1024:
        raise BadInput(
            "[outputs] a deployed service has no privileges; give prometheus a port from 1024"
        )
    theirs, ours = home_assistant_broker(keys), route.broker
    names = ours.host, LOOPBACK, "localhost"
    if theirs and route.host is not None and theirs.port == ours.port and theirs.host in names:
        raise BadInput(
            "[outputs] home_assistant names the deployment's own broker, which admits only its own "
            "certificates and retains nothing; give the broker that Home Assistant uses"
        )


def note_local_outputs(keys: OutputsKeys, host: str) -> None:
    """An address that served a trial on the workstation means another machine once deployed."""
    if keys.prometheus:
        address, port = host_and_port(keys.prometheus)
        if is_loopback(address):
            log.info(
                f"[outputs] only a Prometheus on {host!r} can read the metrics; for one on "
                f'another machine, set prometheus = "0.0.0.0:{port}"'
            )
    for name, url in (("influxdb", keys.influxdb), ("home_assistant", keys.home_assistant)):
        if url and is_loopback(address := urlsplit(url).hostname or ""):
            log.info(f"[outputs] {name} is at {address}, so that server must run on {host!r}")


def libraries(keys: OutputsKeys) -> tuple[str, ...]:
    """They are pure Python, and depend on no other."""
    return ("prometheus-client",) if keys.prometheus else ()


def access_to_outputs(keys: OutputsKeys, paths: HostPaths) -> Access:
    """Every file that a key names is treated as a secret."""
    values = {each.name: getattr(keys, each.name) for each in fields(keys)}
    secrets = {name: path.read_bytes() for name, path in values.items() if isinstance(path, Path)}
    return Access(values | {name: Path(paths.secret(BASE, name)) for name in secrets}, {}, secrets)
