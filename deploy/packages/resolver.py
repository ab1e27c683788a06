"""Finds the wheels that some requirements need on one kind of host.

pip fetches each wheel, but the dependencies are followed here. pip's own resolver would evaluate
their markers for the workstation, know nothing of the host's packages, and go back through a
library's releases, by years if need be, until it met one whose dependencies all have wheels.

Each host gets the newest compatible release that has a wheel for it, and `up` says so if a newer
release has none.
"""

import contextlib
import logging
import re
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from deploy.hosts.ssh import last_words
from deploy.packages.wheels import Wheel
from node_agent.errors import RootwardError

log = logging.getLogger("rootward")


class NoWheel(RootwardError):
    """One kind of host cannot be served."""


@dataclass(frozen=True)
class Target:
    """`provided` are the names and versions of the host's own packages that may be used.

    `machine` is the kernel's, which markers see, where that differs from Python's architecture.
    """

    architecture: str
    python: tuple[int, ...] = (3, 11)
    glibc_minor: int = 36
    pure_python: bool = False
    provided: tuple[tuple[str, str], ...] = ()
    machine: str = ""

    def __str__(self) -> str:
        return f"{self.architecture} and Python {self.python[0]}.{self.python[1]}"

    @property
    def full_version(self) -> str:
        return ".".join(map(str, (*self.python, 0)[:3]))

    @property
    def pip_flags(self) -> list[str]:
        machine = self.architecture
        platforms = [f"manylinux_2_{minor}_{machine}" for minor in range(self.glibc_minor, 4, -1)]
        platforms += [f"manylinux2014_{machine}", f"linux_{machine}"]
        return [
            *("--only-binary=:all:", "--implementation=cp"),
            f"--python-version={self.full_version}",
            *(f"--platform={platform}" for platform in platforms),
        ]

    def needs(self, requirement: Requirement, extra: str = "") -> bool:
        environment = {
            "extra": extra,
            "implementation_name": "cpython",
            "implementation_version": self.full_version,
            "os_name": "posix",
            "platform_machine": self.machine or self.architecture,
            "platform_python_implementation": "CPython",
            # A new kernel must not change a host's wheels.
            "platform_release": "0",
            "platform_version": "0",
            "platform_system": "Linux",
            "python_full_version": self.full_version,
            "python_version": self.full_version.rpartition(".")[0],
            "sys_platform": "linux",
        }
        return requirement.marker is None or requirement.marker.evaluate(environment)


class Resolver:
    """Takes the newest release of each library that all its dependents allow.

    The `given` wheels are on the host in any case. With `optional`, it gives up quickly.
    """

    def __init__(
        self, target: Target, requirements: Iterable[str], given: list[Wheel], optional: bool
    ) -> None:
        self._target, self._optional = target, optional
        self._asked = [each for each in map(Requirement, requirements) if target.needs(each)]
        self._given = {wheel.project: wheel for wheel in given}
        self._provided: dict[str, Version] = {}
        for name, version in target.provided:
            with contextlib.suppress(InvalidVersion):
                self._provided[canonicalize_name(name)] = Version(version)
        self._allowed: dict[str, SpecifierSet] = {}
        self._fetched: dict[str, Wheel] = {}

    def resolve(self) -> list[Wheel]:
        while (chosen := self._walk()) is None:
            pass
        return [wheel for wheel in chosen if wheel.project not in self._given]

    def _walk(self) -> list[Wheel] | None:
        """None if a wheel that was chosen is then ruled out. Each such walk narrows `_allowed`."""
        chosen: dict[str, Wheel] = {}
        followed: set[tuple[str, str]] = set()
        queue = deque((each, "") for each in self._asked)
        while queue:
            wanted, dependent = queue.popleft()
            name = canonicalize_name(wanted.name)
            allowed = self._allowed.get(name, SpecifierSet()) & wanted.specifier
            self._allowed[name] = allowed
            if name not in chosen:
                if self._host_has(wanted, allowed):
                    continue
                chosen[name] = self._choose(wanted, allowed, dependent)
            elif not _fits(chosen[name].version, allowed):
                return None
            wheel = chosen[name]
            for extra in sorted({"", *wanted.extras}):
                if (name, extra) not in followed:
                    followed.add((name, extra))
                    needed = (r for r in wheel.requirements() if self._target.needs(r, extra))
                    queue.extend((each, f"{name} {wheel.version}") for each in needed)
        return list(chosen.values())

    def _host_has(self, wanted: Requirement, allowed: SpecifierSet) -> bool:
        """Only a wheel can tell us what a library's extras need."""
        name = canonicalize_name(wanted.name)
        usable = name in self._provided and name not in self._given
        return usable and not wanted.extras and _fits(self._provided[name], allowed)

    def _choose(self, wanted: Requirement, allowed: SpecifierSet, dependent: str) -> Wheel:
        name = canonicalize_name(wanted.name)
        about = f"{name}{allowed} for {self._target}" + f", which {dependent} needs" * bool(
            dependent
        )
        if wheel := self._given.get(name):
            if not _fits(wheel.version, allowed):
                raise NoWheel(f"the agent has {name} {wheel.version}, not {about}; change requires")
            return wheel
        wheel = self._fetched.get(name)
        if wheel is None or not _fits(wheel.version, allowed):
            words = f"{name} @ {wanted.url}" if wanted.url else f"{name}{allowed}"
            wheel = self._download(words) or self._build_pure(words)
            if wheel is None or not _fits(wheel.version, allowed):
                raise NoWheel(
                    f"pip finds no wheel of {about}; check its name, its versions and your "
                    f"connection, or install it there with apt (python3-{name}) and set "
                    "system_packages = true"
                )
            self._fetched[name] = wheel
            if not wanted.url and not self._optional:
                self._note_newer(wheel, allowed)
        asked = name in (canonicalize_name(each.name) for each in self._asked if each.specifier)
        if name in self._provided and not wheel.is_pure and not asked:
            raise NoWheel(
                f"{about}, would hide the host's own {self._provided[name]}, for which its other "
                "packages are built; take the library that needs it from apt too, require an older "
                f"one, or add '{name}=={wheel.version}' to requires"
            )
        return wheel

    def _download(self, requirement: str) -> Wheel | None:
        with tempfile.TemporaryDirectory() as folder:
            flags = [*self._target.pip_flags, "--no-deps", f"--dest={folder}"]
            flags += ["--retries=0", "--timeout=10"] if self._optional else []
            done = _pip("download", *flags, requirement)
            if done.returncode and b"No matching distribution" not in done.stderr:
                raise NoWheel(f"pip cannot gather the hosts' wheels: {last_words(done.stderr)}")
            return next(_wheels_in(folder), None)

    def _build_pure(self, requirement: str) -> Wheel | None:
        """Some libraries are published as source alone. Those in pure Python can be built here."""
        if self._optional:
            return None
        with tempfile.TemporaryDirectory() as folder:
            _pip("wheel", "--no-deps", f"--wheel-dir={folder}", requirement)
            return next((wheel for wheel in _wheels_in(folder) if wheel.is_pure), None)

    def _note_newer(self, wheel: Wheel, allowed: SpecifierSet) -> None:
        """Tells of a release for the host's Python that has no wheel for the host."""
        python = f"--python-version={self._target.full_version}"
        said = _pip("index", "versions", python, wheel.project).stdout.decode(errors="replace")
        if listing := re.search(r"^Available versions: (.+)", said, re.MULTILINE):
            newest = max(allowed.filter(map(Version, listing[1].split(", "))), default=None)
            if newest and newest > wheel.version:
                log.warning(
                    "hosts with %s get %s %s, since pip gives no wheel of %s for them",
                    *(self._target, wheel.project, wheel.version, newest),
                )


def _fits(version: Version, allowed: SpecifierSet) -> bool:
    return allowed.contains(version, prereleases=True)


def _wheels_in(folder: str) -> Iterator[Wheel]:
    return (Wheel(path.name, path.read_bytes()) for path in Path(folder).glob("*.whl"))


def _pip(*words: str) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-P", "-m", "pip", "--no-input", "--disable-pip-version-check"]
    return subprocess.run([*command, *words], stdin=subprocess.DEVNULL, capture_output=True)
