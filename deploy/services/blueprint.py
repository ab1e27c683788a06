"""The services that each host is to run."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from basestation.planning.packing import pack_run
from basestation.planning.prepared import PreparedRun
from basestation.scenario.job_list import own_reducers
from basestation.scenario.keys import OutputsKeys, Scenario
from basestation.scenario.loading import to_tables
from basestation.scenario.storing import input_digests
from deploy.hosts.facts import Facts
from deploy.hosts.hosts_file import Cluster, Host
from deploy.hosts.paths import BASE, BROKER, HostPaths
from deploy.hosts.pki import CertificateAuthority
from deploy.hosts.placement import Placement
from deploy.packages.bundle import Bundler
from deploy.packages.resolver import Target
from deploy.services import mosquitto, outputs
from deploy.services.access import Access, Route, access, broker_identity
from deploy.services.units import Environment, Service
from node_agent.errors import BadInput
from node_agent.model.config import JobSpec
from node_agent.model.names import token
from node_agent.mqtt.broker import Broker
from node_agent.protocol.topics import Topics
from node_agent.reducers.catalog import requirements
from node_agent.runtime import usercode

# The scenario as the workstation knows it, which `fetch` puts in the run folder. A further table
# has the digests of its inputs.
ORIGIN, DIGESTS = "origin.toml", "digests"
_HARDWARE_GROUPS = ("gpio", "i2c", "spi", "dialout", "video", "audio", "input", "plugdev")
ACCESS_KEYS: dict[str, Any] = dict.fromkeys(
    ("broker", "username", "password_file", "ca_file", "cert_file", "key_file")
)


def required_by(jobs: Iterable[JobSpec]) -> list[str]:
    return list(dict.fromkeys(each for job in jobs for each in requirements(job.reducer)))


@dataclass(frozen=True)
class Blueprint:
    cluster: Cluster
    paths: HostPaths
    prepared: PreparedRun
    placement: Placement
    route: Route
    authority: Callable[[], CertificateAuthority]
    hop_brokers: Mapping[str, Broker] = field(default_factory=dict)
    # The folder of the log, if that is not named after the run's fingerprint.
    log: str = ""
    # What the earlier jobs of that log require. They run only at the basestation.
    earlier_requirements: Sequence[str] = ()

    def services(self, host: Host, facts: Facts) -> Iterator[Service]:
        """A host has at most one broker: the basestation's, or one for all of its parents."""
        placement, root = self.placement, self.prepared.model.network.ids[0]
        nodes = Topics(self.paths.name), root, placement.basestation, placement.agents
        if host.name == self.route.host:
            yield self.broker(facts, mosquitto.round_rights(*nodes, self.cluster.readers))
        elif hop := self.hop_brokers.get(host.name):
            yield self.broker(facts, mosquitto.hop_rights(*nodes), hop)
        for node in placement.agents_on(host.name):
            yield self._agent(host, facts, node)
        if host.name == placement.basestation:
            yield self._basestation(host, facts)

    def broker(self, facts: Facts, rights: mosquitto.Rights, hop: Broker | None = None) -> Service:
        paths, authority, address = self.paths, self.authority(), hop or self.route.broker
        limit = self.prepared.config.max_message
        files = {
            "mosquitto.conf": mosquitto.settings(paths, address.port, limit).encode(),
            "acl": mosquitto.acl(rights).encode(),
            "ca.crt": authority.ca_file.read_bytes(),
        }
        secrets = {"identity.pem": broker_identity(authority, address, is_hop=bool(hop))}
        directives = ["Restart=always", "LimitNOFILE=65536", *mosquitto.own_acl(paths)]
        if not facts.mosquitto:
            directives.append(f"Environment=LD_LIBRARY_PATH={paths.mosquitto}/lib")
        program = facts.mosquitto or f"{paths.mosquitto}/mosquitto"
        command = f"{program} -c {paths.folder(BROKER)}/mosquitto.conf"
        return Service(BROKER, "the broker", command, files, secrets, directives=tuple(directives))

    def environment(self, host: Host, facts: Facts, kind: str = "agent") -> Environment:
        system_packages = self.cluster.system_packages
        target = Target(
            facts.architecture,
            (*facts.version, facts.micro),
            int(facts.libc.split(".")[1]),
            host.pure_python,
            tuple(sorted(facts.packages.items())) if system_packages else (),
            facts.machine,
        )
        bundler = self._bundler
        libraries = outputs.libraries(self.prepared.scenario.outputs)
        bundle = (
            bundler.for_basestation(target, libraries, self.earlier_requirements)
            if kind == BASE
            else bundler.for_agent(target)
        )
        content = repr((bundle.digest, facts.python, facts.version, system_packages))
        name = f"{kind}-{hashlib.sha256(content.encode()).hexdigest()[:12]}"
        return Environment(name, facts.python, bundle, system_packages)

    def python(self, environment: Environment) -> str:
        return f"{self.paths.programs}/{environment.name}/bin/python -P -u -X utf8"

    def access(self, host: Host, service: str) -> Access:
        user = mosquitto.user_of(service, host.name)
        return access(self.route, self.authority, self.paths, host.name, service, user)

    def code(self, service: str) -> tuple[dict[str, str], dict[str, bytes]]:
        """The user's code that agents run: the host's reference for each of ours, and the files."""
        references, files, names = {}, dict[str, bytes](), dict[Path, str]()
        for kind, reference in self._code:
            path, name = usercode.split(reference)
            if not name.isidentifier():
                raise BadInput(f"{path} cannot define {name!r}; check the name after the colon")
            unused = f"{kind}{len(files)}.py" if f"{kind}.py" in files else f"{kind}.py"
            file = names.setdefault(path, unused)
            files[file] = path.read_bytes()
            references[reference] = f"{self.paths.folder(service)}/{file}:{name}"
        return references, files

    @property
    def _code(self) -> list[tuple[str, str]]:
        """Each reference to the user's code, after the agent's option that takes it."""
        scenario = self.prepared.scenario
        given = [
            *(("reducer", reference) for reference in own_reducers(scenario)),
            ("scheduler", self.prepared.scheduler_file),
            ("sensor", scenario.readings.sensor),
        ]
        return [(kind, reference) for kind, reference in given if reference]

    @cached_property
    def _bundler(self) -> Bundler:
        return Bundler([*required_by(self.prepared.config.jobs), *self.cluster.requires])

    def _hardware(self, facts: Facts) -> tuple[str, ...] | None:
        present = tuple(group for group in _HARDWARE_GROUPS if group in facts.groups)
        return present if self.prepared.scenario.readings.sensor else None

    def _agent(self, host: Host, facts: Facts, node: str) -> Service:
        paths, name = self.paths, token(node)
        folder, way = paths.folder(name), self.access(host, name)
        references, files = self.code(name)
        options = {"node_file": f"{folder}/node", "name": paths.name, **way.keys}
        options["spool"] = f"{paths.state_links}/{name}"
        if self.prepared.table:
            files["readings"], options["readings"] = self.prepared.shard(node), f"{folder}/readings"
        lines = [f"--{key.replace('_', '-')}={value}\n" for key, value in options.items()]
        lines += (f"--{kind}={references[ours]}\n" for kind, ours in self._code)
        files |= {"node": node.encode(), "arguments": "".join(lines).encode(), **way.files}
        environment = self.environment(host, facts)
        return Service(
            name,
            f"node {node!r}",
            f"{self.python(environment)} -m node_agent @{folder}/arguments",
            files,
            way.secrets,
            environment,
            self._hardware(facts),
            ("Restart=always", *self._state(name)),
        )

    def _basestation(self, host: Host, facts: Facts) -> Service:
        paths, prepared, way = self.paths, self.prepared, self.access(host, BASE)
        folder, (references, files) = paths.folder(BASE), self.code(BASE)
        origin = self._origin()
        to_outputs = outputs.access_to_outputs(prepared.scenario.outputs, paths)

        def on_host(code: Any) -> Any:
            return references.get(code, code)

        there = replace(
            origin,
            job=replace(origin.job, reducer=on_host(origin.job.reducer)),
            jobs=tuple(
                job.changed(reducer=on_host(job.get("reducer"))) if job.get("reducer") else job
                for job in origin.jobs
            ),
            schedule=replace(origin.schedule, scheduler=on_host(origin.schedule.scheduler)),
            readings=replace(origin.readings, sensor=on_host(origin.readings.sensor)),
            run=replace(origin.run, **ACCESS_KEYS | way.keys),
            outputs=OutputsKeys(**to_outputs.keys),
        )
        files["setup"] = pack_run(replace(prepared, scenario=there))
        tables = to_tables(origin)
        files[ORIGIN] = tomli_w.dumps(tables | {DIGESTS: input_digests(tables)}).encode()
        log, environment = self.log or prepared.fingerprint, self.environment(host, facts, BASE)
        # A finished run stays "active", so that it is not taken for a stopped one.
        finite = prepared.rounds(service=True) < float("inf")
        directives = (
            *(("Restart=on-failure", "RemainAfterExit=yes") if finite else ("Restart=always",)),
            *self._state(BASE),
            f"ExecStartPre=install -D -m 600 {folder}/{ORIGIN} {log}/{ORIGIN}",
            f"ExecStartPre=ln -sfn {log} current",
        )
        return Service(
            BASE,
            "the basestation",
            f"{self.python(environment)} -m basestation.rounds {folder}/setup {log}",
            files | way.files,
            way.secrets | to_outputs.secrets,
            environment,
            self._hardware(facts),
            directives,
        )

    def _state(self, service: str) -> list[str]:
        return [
            f"StateDirectory=rootward/{self.paths.name}/{service}",
            # There an agent tells the next that its disk was read-only.
            f"RuntimeDirectory={self.paths.unit(service)}",
            "RuntimeDirectoryPreserve=yes",
            f"WorkingDirectory={self.paths.state_links}/{service}",
            f"Environment=HOME={self.paths.state_links}/{service}",
        ]

    def _origin(self) -> Scenario:
        """Planning again would need Numba on the host, so the workstation's plan stands."""
        scenario = self.prepared.scenario
        return replace(
            scenario,
            schedule=replace(scenario.schedule, replan=False),
            run=replace(scenario.run, **ACCESS_KEYS),
            outputs=OutputsKeys(),
            faults=(),
        )
