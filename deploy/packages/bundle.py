"""The wheels that a host needs. They are gathered here, so it needs no internet or compiler."""

import functools
import hashlib
import importlib.metadata
import logging
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

import basestation
import node_agent
from basestation.common.cache import cache_folder
from deploy.packages import wheels
from deploy.packages.resolver import NoWheel, Resolver, Target
from deploy.packages.wheels import Wheel
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

_AGENT_NEEDS = ("aiomqtt", "paho-mqtt", "msgpack")
_HAVE_SPEEDUPS = ("aarch64", "x86_64")

_installed = functools.cache(wheels.of_installed)


@dataclass(frozen=True)
class Bundle:
    wheels: tuple[Wheel, ...]

    @functools.cached_property
    def digest(self) -> str:
        seals = [(wheel.file, hashlib.sha256(wheel.data).hexdigest()) for wheel in self.wheels]
        return hashlib.sha256(repr(seals).encode()).hexdigest()


class Bundler:
    """Hosts of one kind share their bundles."""

    def __init__(self, requirements: Iterable[str]) -> None:
        self._requirements = tuple(sorted(map(_checked, requirements)))
        self._agent, self._basestation = map(wheels.of_package, (node_agent, basestation))
        self._bundles: dict[Target, Bundle] = {}

    def for_agent(self, target: Target) -> Bundle:
        if target not in self._bundles:
            pure = [_installed(name) for name in _AGENT_NEEDS]
            needed = _resolve(target, self._requirements, pure) if self._requirements else []
            chosen = {each.project: each for each in (*needed, *pure, *_speedups(target))}
            self._bundles[target] = Bundle((self._agent, *sorted(chosen.values())))
        return self._bundles[target]

    def for_basestation(
        self, target: Target, libraries: Iterable[str] = (), earlier: Iterable[str] = ()
    ) -> Bundle:
        """`libraries` are pure Python, and are copied from the workstation.

        `earlier` are the requirements of jobs that are gone, but may still be owed slots.
        """
        own = "tomli-w", *libraries
        present = list(self.for_agent(target).wheels)
        for requirement in earlier:
            try:
                present += _resolve(target, (_checked(requirement),), present)
            except NoWheel as error:
                log.warning("an earlier job loses any slots that it is still owed: %s", error)
        others = [wheel for wheel in present if wheel.project not in own]
        return Bundle((self._basestation, *map(_installed, own), *others))


def installer() -> Wheel:
    """pip runs straight from its wheel, so a host needs none of its own."""
    return _installed("pip")


def _checked(requirement: str) -> str:
    try:
        return str(Requirement(requirement))
    except InvalidRequirement:
        raise BadInput(f"requires cannot hold {requirement!r}; write it as 'name>=1.0'") from None


def _speedups(target: Target) -> list[Wheel]:
    if target.pure_python or target.architecture not in _HAVE_SPEEDUPS:
        return []
    try:
        msgpack = f"msgpack=={importlib.metadata.version('msgpack')}"
        return _resolve(replace(target, provided=()), (msgpack, "uvloop>=0.19"), [], optional=True)
    except NoWheel:
        log.warning(
            "pip cannot fetch uvloop and compiled msgpack for %s, so those hosts get pure Python",
            target.architecture,
        )
        return []


def _resolve(
    target: Target, requirements: tuple[str, ...], given: list[Wheel], optional: bool = False
) -> list[Wheel]:
    """An answer is kept, so that a later release of a library changes no host."""
    question = repr((target, requirements, [wheel.file for wheel in given]))
    cache = cache_folder() / "wheels"
    kept = cache / hashlib.sha256(question.encode()).hexdigest()[:16]
    if not kept.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (found := Path(scratch, "found")).mkdir()
            for wheel in Resolver(target, requirements, given, optional).resolve():
                (found / wheel.file).write_bytes(wheel.data)
            if not kept.is_dir():
                found.rename(kept)
    return [Wheel(path.name, path.read_bytes()) for path in sorted(kept.glob("*.whl"))]
