"""Hosts that exist only as data."""

import functools
from dataclasses import replace
from pathlib import Path

from basestation.planning.prepared import broker_of, prepare
from basestation.scenario.loading import load_scenario
from deploy.hosts.facts import Facts
from deploy.hosts.hosts_file import Cluster, Host
from deploy.hosts.paths import HostPaths
from deploy.hosts.pki import CertificateAuthority
from deploy.hosts.placement import place
from deploy.install import changes
from deploy.services.access import Route
from deploy.services.blueprint import Blueprint
from deploy.services.hops import plan_hops
from deploy.services.units import files_of
from node_agent.mqtt.broker import Broker

PATHS = HostPaths("default")
# 32-bit Raspberry Pi OS on a Pi 4, freshly flashed.
FRESH = Facts(
    boot_id="1",
    python="/usr/bin/python3",
    version=[3, 11],
    has_venv=True,
    machine="aarch64",
    bits=32,
    libc="glibc 2.36",
    systemd=252,
    free_mb=9000,
    memory_mb=430,
    groups=["gpio", "sudo"],
    mosquitto=None,
    has_apt=True,
    packages={},
    broker_path="refused",
)
CLUSTER = Cluster(Path("hosts.toml"), (Host("a", "a"), Host("b", "b")), hop_brokers=False)


def services(folder, cluster=CLUSTER, file=None, **flags):
    """By host."""
    scenario = load_scenario(file, **{"scheduler": "all"} | flags)
    prepared, theirs = prepare(scenario), broker_of(scenario)
    placement = place(cluster, prepared.model.network)
    ours = Route(
        Broker(f"{placement.broker}.invalid", cluster.broker_port, tls=True), placement.broker
    )
    route, authority = (
        Route(theirs, None) if theirs else ours,
        functools.cache(lambda: CertificateAuthority(folder)),
    )
    hops = plan_hops(
        cluster, prepared.model.network, placement, route, lambda h: f"{h.name}.invalid"
    )
    blueprint = Blueprint(
        cluster, PATHS, hops.added_to(prepared), placement, route, authority, hops.ours
    )
    return {host.name: list(blueprint.services(host, FRESH)) for host in cluster.hosts}


def running(services):
    """The facts of a host on which `up` has put these services."""
    state = {"ActiveState": "active", "SubState": "running", "UnitFileState": "enabled"}
    files = {path: f.seal for each in services for path, f in files_of(PATHS, each).items()}
    programs = [each.environment.name if each.environment else "mosquitto" for each in services]
    return replace(
        FRESH,
        files=files,
        stamps={each.name: changes.stamp(PATHS, each) for each in services},
        services={each.name: state for each in services},
        programs=dict.fromkeys(programs, True),
        folders=[PATHS.programs, PATHS.settings, PATHS.state],
    )
