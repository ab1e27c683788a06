"""From what a host has and what it should have, to the steps between them.

A service is restarted when its stamp is not the digest of its files, and stamped only after it has
started. So wherever a run breaks off, the next one finds what is left to do.
"""

import hashlib
import io
import shlex
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from deploy.hosts.facts import Facts
from deploy.hosts.paths import BASE, BROKER, SETTINGS_ROOT, UNITS, HostPaths
from deploy.packages import bundle
from deploy.services import mosquitto
from deploy.services.units import Environment, File, Service, files_of

_PARENTS = ("/opt/rootward", SETTINGS_ROOT, "/var/lib/rootward", "/var/lib/private/rootward")


class Phase(IntEnum):
    """All hosts end a phase before any begins the next, so a new run meets no old agent."""

    INSTALL = 0
    PAUSE = 1
    WRITE = 2
    START_BROKER = 3
    START_AGENTS = 4
    START_BASESTATION = 5
    TIDY = 6


class Step(NamedTuple):
    """`script` runs as root, and finds `archive`, if there is one, at `HostPaths.upload`."""

    phase: Phase
    about: str
    script: str
    archive: bytes = b""


def to_get_mosquitto(paths: HostPaths, facts: Facts) -> list[Step]:
    if facts.mosquitto or facts.programs.get("mosquitto"):
        return []
    about = f"unpack Mosquitto from apt into {paths.mosquitto}"
    return [Step(Phase.INSTALL, about, mosquitto.unpack_script(paths))]


def to_install(paths: HostPaths, services: Sequence[Service], facts: Facts) -> list[Step]:
    """The programs and files of the services, without starting any."""
    steps = to_get_mosquitto(paths, facts) if _has(services, BROKER) else []
    environments = {
        each.environment.name: each.environment for each in services if each.environment
    }
    steps += [_build(paths, e) for name, e in environments.items() if not facts.programs.get(name)]
    stale = {
        service.name: {p: f for p, f in files.items() if facts.files.get(p) != f.seal}
        for service in services
        if (files := files_of(paths, service))
    }
    if written := [service for service in services if stale[service.name]]:
        files = {path: file for each in stale.values() for path, file in each.items()}
        stamps = " ".join(f"{paths.stamps}/{service.name}" for service in written)
        script = (
            f"rm -f {stamps}\ntar -xmpf {paths.upload} -C /\nrm {paths.upload}\n"
            f"sync -f {paths.settings}"
        )
        about = f"write {len(files)} file{'s' * (len(files) != 1)} of {_titles(written)}"
        steps.append(Step(Phase.WRITE, about, script, _archive(files)))
    return steps


def to_run(
    paths: HostPaths, services: Sequence[Service], facts: Facts, set_aside: str | None = None
) -> list[Step]:
    """`set_aside` names a log that is to be kept under another name, so that a new one begins."""
    if not services:
        return to_remove(paths, facts, purge=False)
    due = [
        each
        for each in services
        if _is_due(paths, each, facts) or (set_aside and each.name == BASE)
    ]
    steps = to_install(paths, services, facts)
    if _has(due, BASE) and facts.state_of(BASE) != "absent":
        steps.append(
            Step(Phase.PAUSE, "stop the basestation", f"systemctl stop {paths.unit(BASE)}")
        )
    if set_aside:
        log = f"{paths.logs}/{set_aside}"
        script = f'n=1; while [ -e "{log}-$n" ]; do n=$((n + 1)); done; mv {log} "{log}-$n"'
        steps.append(Step(Phase.WRITE, "keep the last log, and begin a new one", script))
    if gone := [name for name in facts.services if not _has(services, name)]:
        steps.append(_retire(paths, gone))
    phases = {BROKER: Phase.START_BROKER, BASE: Phase.START_BASESTATION}
    for phase in (Phase.START_BROKER, Phase.START_AGENTS, Phase.START_BASESTATION):
        if starting := [each for each in due if phases.get(each.name, Phase.START_AGENTS) == phase]:
            steps.append(start(paths, starting, facts, phase))
    if unused := list(_unused(paths, services, facts)):
        script = f"rm -rf {shlex.join(unused)}"
        steps.append(Step(Phase.TIDY, "remove programs and files that are no longer used", script))
    return sorted(steps, key=lambda step: step.phase)


def to_remove(paths: HostPaths, facts: Facts, purge: bool) -> list[Step]:
    steps = [_retire(paths, list(facts.services))] if facts.services else []
    if paths.programs in facts.folders or paths.settings in facts.folders:
        script = f"rm -rf {paths.programs} {paths.settings}"
        steps.append(Step(Phase.TIDY, f"remove {paths.programs} and {paths.settings}", script))
    if purge and paths.state in facts.folders:
        script = f"rm -rf {paths.state} {paths.state_links}"
        steps.append(Step(Phase.TIDY, f"remove the logs and spools in {paths.state_links}", script))
    if steps:
        empty = " ".join((paths.state, paths.state_links, *_PARENTS))
        steps[-1] = steps[-1]._replace(script=f"{steps[-1].script}\nrmdir {empty} 2>/dev/null || :")
    return steps


def to_keep_only(paths: HostPaths, facts: Facts, names: Collection[str]) -> list[Step]:
    others = [name for name in facts.services if name not in names]
    return [_retire(paths, others)] if others else []


def start(paths: HostPaths, services: Sequence[Service], facts: Facts, phase: Phase) -> Step:
    units = " ".join(paths.unit(service.name) for service in services)
    lines = [
        f"systemctl enable --quiet {units}",
        f"systemctl restart {units}",
        f"mkdir -p {paths.stamps}",
        *(f"echo {stamp(paths, each)} >{paths.stamps}/{each.name}" for each in services),
        f"sync -f {UNITS}",
    ]
    verb = "restart" if any(service.name in facts.stamps for service in services) else "start"
    return Step(phase, f"{verb} {_titles(services)}", "\n".join(lines))


def _is_due(paths: HostPaths, service: Service, facts: Facts) -> bool:
    """One that systemd is already restarting is left to it."""
    environment = service.environment
    return (
        facts.stamps.get(service.name) != stamp(paths, service)
        or any(facts.files.get(path) != f.seal for path, f in files_of(paths, service).items())
        or (environment is not None and not facts.programs.get(environment.name))
        or facts.state_of(service.name) in ("stopped", "absent")
        or facts.services[service.name]["UnitFileState"] != "enabled"
    )


def stamp(paths: HostPaths, service: Service) -> str:
    seals = sorted((path, file.seal) for path, file in files_of(paths, service).items())
    return hashlib.sha256(repr(seals).encode()).hexdigest()


def _build(paths: HostPaths, environment: Environment) -> Step:
    folder, pip = f"{paths.programs}/{environment.name}", bundle.installer()
    wheels = {f"wheels/{wheel.file}": File(wheel.data) for wheel in environment.bundle.wheels}
    flags = "--system-site-packages " * environment.system_packages
    lines = [
        f"rm -rf {folder}",
        f"{shlex.quote(environment.python)} -I -m venv --without-pip {flags}{folder}",
        f"cd {folder}; tar -xmf {paths.upload}; rm {paths.upload}",
        f"PIP_CONFIG_FILE=/dev/null bin/python -I {pip.file}/pip install --quiet --no-index "
        "--no-cache-dir --disable-pip-version-check wheels/*",
        f"rm -r wheels {pip.file}; sync -f .; touch ready",
    ]
    names = ", ".join(wheel.project for wheel in environment.bundle.wheels)
    archive = _archive(wheels | {pip.file: File(pip.data)})
    return Step(Phase.INSTALL, f"install {names}", "\n".join(lines), archive)


def _retire(paths: HostPaths, names: list[str]) -> Step:
    units = [paths.unit(name) for name in names]
    parents = paths.settings, paths.stamps
    files = [*(f"{UNITS}/{u}" for u in units), *(f"{p}/{n}" for p in parents for n in names)]
    files += (f"{parent}/{unit}" for parent in ("/run", "/run/private") for unit in units)
    lines = [
        f"systemctl disable --quiet --now {shlex.join(units)}",
        f"rm -rf {shlex.join(files)}",
        # A state folder that holds anything, such as a spool, stays until it is purged.
        f"for name in {shlex.join(names)}; do",
        f'if rmdir "{paths.state}/$name" 2>/dev/null; then rm -f "{paths.state_links}/$name"; fi',
        "done",
        "systemctl daemon-reload",
        f"systemctl reset-failed {shlex.join(units)} 2>/dev/null || :",
    ]
    about = f"stop and remove {len(names)} service{'s' * (len(names) != 1)}"
    return Step(Phase.PAUSE, about, "\n".join(lines))


def _unused(paths: HostPaths, services: Sequence[Service], facts: Facts) -> Iterator[str]:
    used = {service.environment.name for service in services if service.environment}
    if _has(services, BROKER) and not facts.mosquitto:
        used.add("mosquitto")
    yield from (f"{paths.programs}/{name}" for name in facts.programs if name not in used)
    wanted = {path for service in services for path in files_of(paths, service)}
    yield from (path for path in facts.files if path not in wanted)


def _has(services: Iterable[Service], name: str) -> bool:
    return any(service.name == name for service in services)


def _titles(services: Sequence[Service]) -> str:
    titles = [service.title for service in services]
    return (
        ", ".join(titles)
        if len(titles) <= 5
        else f"{', '.join(titles[:4])} and {len(titles) - 4} more"
    )


def _archive(files: Mapping[str, File]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(file.data), file.mode
            archive.addfile(entry, io.BytesIO(file.data))
    return packed.getvalue()
