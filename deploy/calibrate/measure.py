"""Measures the reducers and the links on real hosts, in a deployment that lasts only that long."""

import contextlib
import json
import logging
import shlex
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from basestation.calibration.calibrate import MeasuredJob, summarize
from basestation.planning.costs.calibrated import reducer_mark
from basestation.planning.prepared import PreparedRun
from basestation.scenario.job_list import reducers
from deploy.hosts.facts import Facts
from deploy.hosts.hosts_file import Host
from deploy.hosts.paths import BROKER, HostPaths
from deploy.hosts.placement import Placement
from deploy.hosts.site import Site
from deploy.hosts.ssh import last_words, on_each, tell
from deploy.install import changes, lifecycle
from deploy.install.check import examine, find_route
from deploy.services import mosquitto
from deploy.services.blueprint import Blueprint
from deploy.services.hops import Hops
from deploy.services.units import Service, sandbox
from node_agent.errors import RootwardError
from node_agent.model.config import ReducerSpec
from node_agent.protocol.topics import Topics

log = logging.getLogger("rootward")


class Measurements(NamedTuple):
    """`hosts` has what was found on each, by job.

    `links` has a payload's bits a second and an empty message's seconds, by sender and receiver.
    """

    hosts: dict[str, list[MeasuredJob]]
    links: dict[tuple[str, str], tuple[float, float]]


class _RemoteBenchmark(NamedTuple):
    host: str
    address: str
    process: subprocess.Popen[bytes]

    def ask(self, *question: Any) -> Any:
        process = self.process
        assert process.stdout
        tell(process, json.dumps(question).encode() + b"\n")
        said = b""
        for line in process.stdout:
            if line.startswith(b'{"answer": '):
                value, error = json.loads(line)["answer"]
                if error is None:
                    return value
                raise RootwardError(f"host {self.host!r}: {error}")
            said = line.strip() or said
        raise RootwardError(f"host {self.host!r}: {last_words(said + process.communicate()[1])}")


def measure_hosts(
    site: Site,
    prepared: PreparedRun,
    placement: Placement,
    tasks: list[dict[str, Any]],
    keys: list[dict[str, Any]],
) -> Measurements:
    """One measurement at a time, so that none disturbs another.

    Each job has a `measuring_task`, and the `keys` that are known of it already.
    """
    network = prepared.model.network
    where = [placement.host_of(node) for node in network.ids]
    pairs = sorted({(where[i], where[network.parent[i]]) for i in range(1, len(network))})
    jobs = [(job.reducer, task) for job, task in zip(prepared.jobs, tasks, strict=True)]
    task = {"jobs": jobs, "max_message": prepared.config.max_message, "name": site.paths.name}
    with _benchmarks(site, prepared, placement, task) as benchmarks:
        log.info("measuring the reducers on %d hosts, and %d links", len(set(where)), len(pairs))
        hosts = {
            host: [_measure(benchmarks[host], at, *job, keys[at]) for at, job in enumerate(jobs)]
            for host in dict.fromkeys(where)
        }
        links = {(a, b): tuple(benchmarks[a].ask("link", benchmarks[b].address)) for a, b in pairs}
        return Measurements(hosts, links)


def _measure(
    host: _RemoteBenchmark, at: int, spec: ReducerSpec, task: dict[str, Any], keys: dict[str, Any]
) -> MeasuredJob:
    costs = host.ask("reduce", at)
    summary = summarize(costs, task, keys.get("group_counts"))
    return MeasuredJob(costs, summary, keys | {"calibrated_for": reducer_mark(spec)})


@contextlib.contextmanager
def _benchmarks(
    site: Site, prepared: PreparedRun, placement: Placement, task: dict[str, Any]
) -> Iterator[dict[str, _RemoteBenchmark]]:
    site = _beside(site, placement)
    route = find_route(site, prepared.scenario, placement)
    checkup = examine(site, replace(placement, agents={}), route, Hops())
    _require(checkup.failures)
    blueprint = Blueprint(
        site.cluster, site.paths, prepared, placement, route, lambda: site.authority
    )
    hosts = site.cluster.hosts
    services = {h: _service(blueprint, h, checkup.facts[h.name], task) for h in hosts}
    work = {h: _steps(blueprint, h, checkup.facts[h.name], services, task["name"]) for h in hosts}
    with contextlib.ExitStack() as stack:
        stack.callback(_remove, site)
        log.info("installing the benchmark")
        result = lifecycle.DeployResult()
        lifecycle.carry_out(site, work, result)
        _require(result.failures)
        benchmarks = {h.name: _start(site, h, services[h], stack) for h in hosts}
        on_each(hosts, lambda host: benchmarks[host.name].ask("connect"))
        yield benchmarks


def _beside(site: Site, placement: Placement) -> Site:
    """The same hosts under another name, and on the next port if the user's deployment is up."""
    host, cluster = site.cluster.host(placement.broker), site.cluster
    facts = site.survey([host])[host.name].facts
    if facts and BROKER in facts.services:
        cluster = replace(cluster, broker_port=cluster.broker_port + 1)
    name = f"calibrate-{zlib.crc32(site.paths.name.encode()):08x}"
    return replace(site, cluster=cluster, paths=HostPaths(name), home=site.home.with_name(name))


def _service(blueprint: Blueprint, host: Host, facts: Facts, task: dict[str, Any]) -> Service:
    name = f"benchmark{blueprint.cluster.hosts.index(host)}"
    way, environment = blueprint.access(host, name), blueprint.environment(host, facts)
    (references, files), folder = blueprint.code(name), blueprint.paths.folder(name)
    own = [references.get(reducer) for reducer in reducers(blueprint.prepared.scenario)]
    files["task"] = msgpack.packb(task | {"address": name, "access": way.keys, "own": own})
    files["benchmark.py"] = Path(__file__).with_name("remote.py").read_bytes()
    command = f"{blueprint.python(environment)} {folder}/benchmark.py {folder}/task"
    files |= way.files
    return Service(name, "the benchmark", command, files, way.secrets, environment, directives=None)


def _steps(
    blueprint: Blueprint, host: Host, facts: Facts, benchmarks: dict[Host, Service], name: str
) -> list[changes.Step]:
    paths, topics = blueprint.paths, Topics(name)
    if host.name != blueprint.route.host:
        return changes.to_install(paths, [benchmarks[host]], facts)
    rights = {
        mosquitto.user_of(benchmark.name, each.name): [
            ("read", topics.to(benchmark.name, "+")),
            ("write", topics.to("+", benchmark.name)),
        ]
        for each, benchmark in benchmarks.items()
    }
    broker = blueprint.broker(facts, rights)
    return [
        *changes.to_install(paths, [benchmarks[host], broker], facts),
        changes.start(paths, [broker], facts, changes.Phase.START_BROKER),
    ]


def _start(
    site: Site, host: Host, service: Service, stack: contextlib.ExitStack
) -> _RemoteBenchmark:
    """In the same sandbox as an agent. It ends when its input does."""
    words = ["systemd-run", "--quiet", "--pipe", "--collect"]
    words.append(f"--unit={site.paths.unit(service.name)}")
    words += [f"--property={line}" for line in sandbox(site.paths, service)]
    # Its error stream goes with its answers, so that a talkative reducer cannot fill a pipe.
    process = site.shell(host).start(f"{shlex.join(words)} {service.command} 2>&1")
    stack.enter_context(process)
    stack.callback(process.kill)
    return _RemoteBenchmark(host.name, service.name, process)


def _remove(site: Site) -> None:
    for host, why in lifecycle.down(site, purge=True).failures.items():
        log.warning("host %r: %s; run `rootward deploy down --name %s`", host, why, site.paths.name)


def _require(failures: dict[str, str]) -> None:
    for host, why in failures.items():
        raise RootwardError(f"host {host!r}: {why}")
