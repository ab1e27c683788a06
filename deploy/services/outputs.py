"""What the basestation's host needs for the scenario's `[outputs]`."""

from dataclasses import fields
from pathlib import Path

from basestation.outputs.configured import home_assistant_broker, outputs_of
from basestation.planning.prepared import PreparedRun
from basestation.scenario.addresses import host_and_port
from basestation.scenario.keys import OutputsKeys
from deploy.hosts.paths import BASE, HostPaths
from deploy.services.access import LOOPBACK, Access, Route
from node_agent.errors import BadInput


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


def libraries(keys: OutputsKeys) -> tuple[str, ...]:
    """They are pure Python, and depend on no other."""
    return ("prometheus-client",) if keys.prometheus else ()


def access_to_outputs(keys: OutputsKeys, paths: HostPaths) -> Access:
    """Every file that a key names is treated as a secret."""
    values = {each.name: getattr(keys, each.name) for each in fields(keys)}
    secrets = {name: path.read_bytes() for name, path in values.items() if isinstance(path, Path)}
    return Access(values | {name: Path(paths.secret(BASE, name)) for name in secrets}, {}, secrets)
