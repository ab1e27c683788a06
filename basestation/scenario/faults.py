"""The faults that a scenario asks the emulator or the simulator to inject."""

import math
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from basestation.scenario import values as v
from node_agent.errors import BadInput

# Each kind, with what it can strike.
_TARGETS = {
    "kill": ("node", "worker"),
    "restart": ("node", "worker"),
    "pause": ("node", "worker"),
    "power-off": ("node",),
    "cut": ("node",),
    "slow": ("node",),
    "drop": ("node",),
    "restart-broker": ("node",),
    "pause-broker": ("node",),
}
_AMOUNTS = {"slow": ("factor", "only"), "drop": ("share",)}
_CHECKS: dict[str, v.Check] = {
    "kind": v.choice(*_TARGETS),
    "node": v.text,
    "worker": v.whole(1),
    "round": v.whole(1),
    "at": v.number(0, 1e7),
    "duration": v.number(0, 1e7),
    "factor": v.number(1e-3, 1e6),
    "only": v.choice("compute", "send"),
    "share": v.number(0, 1),
}


class Fault(NamedTuple):
    """Strikes `at` seconds after the start of `round`, for `duration` seconds or for good."""

    kind: str
    node: str | None = None
    worker: int | None = None
    round: int = 1
    at: float = 0.0
    duration: float | None = None
    factor: float | None = None
    only: str | None = None
    share: float | None = None

    @property
    def on_broker(self) -> bool:
        """It strikes the broker of `node`, or without one the basestation's."""
        return self.kind.endswith("broker")

    @property
    def kills(self) -> bool:
        """What it strikes loses its memory, and starts afresh when the fault ends."""
        return self.kind in ("kill", "restart", "power-off", "restart-broker")

    def as_table(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


def parse_fault(given: Any, place: str) -> Fault:
    """From a `[[faults]]` table, or from text such as "kill node=7 round=2 at=0.1"."""
    table = _words(given, place) if isinstance(given, str) else given
    if isinstance(table, Fault):
        return table
    if not isinstance(table, Mapping) or "kind" not in table:
        raise BadInput(f"{place}: a fault needs a kind; use one of {', '.join(_TARGETS)}")
    checked = {}
    for name, value in table.items():
        if name not in _CHECKS:
            raise BadInput(f"{place}: unknown key {name!r}; {v.nearest(name, _CHECKS)}")
        try:
            checked[name] = _CHECKS[name](value)
        except ValueError as error:
            raise BadInput(f"{place}: {name} cannot be {value!r}; {error}") from None
    kind = checked["kind"]
    targets, amounts = _TARGETS[kind], _AMOUNTS.get(kind, ())
    if extra := set(checked) - {"kind", "round", "at", "duration", *targets, *amounts}:
        raise BadInput(f"{place}: {kind} takes no {min(extra)}; remove it")
    if not kind.endswith("broker") and sum(target in checked for target in targets) != 1:
        raise BadInput(f"{place}: {kind} needs one target; give {' or '.join(targets)}")
    if amounts and amounts[0] not in checked:
        raise BadInput(f"{place}: {kind} needs a {amounts[0]}; add one")
    if kind.startswith("restart"):
        checked.setdefault("duration", 0.0)
    return Fault(**checked)


def slowdown(faults: list[Fault]) -> tuple[float, float]:
    """The factors on compute and send time while these faults last."""
    compute, send = (
        math.prod(f.factor for f in faults if f.factor and f.only in (None, part))
        for part in ("compute", "send")
    )
    return compute, send


def unreachable_target(fault: Fault, ids: Sequence[str], rounds: float) -> str | None:
    """Why the fault could never strike in a run on those nodes, of which the first is the root."""
    if fault.node is not None and fault.node not in ids:
        return f"there is no node {fault.node!r} in the tree; check the id"
    if fault.node == ids[0] and fault.kind != "slow" and not fault.on_broker:
        return "the root runs in the basestation, and can only be slowed; pick another node"
    if fault.round > rounds:
        return f"the run ends before round {fault.round}; raise --rounds"
    return None


def is_simulated(fault: Fault) -> bool:
    """The others strike processes, brokers or messages, which a simulation does not have."""
    return bool(fault.node) and fault.kind in ("kill", "restart", "power-off", "slow")


def fault_text(table: Mapping[str, Any]) -> str:
    """A logged fault, as `--fault` takes it."""
    words = (f"{name}={value}" for name, value in table.items() if name != "kind")
    return " ".join([str(table.get("kind", "fault")), *words])


def _words(text: str, place: str) -> dict[str, str]:
    try:
        kind, *pairs = shlex.split(text)
        return {"kind": kind} | dict(pair.split("=", 1) for pair in pairs)
    except ValueError:
        raise BadInput(f"{place}: write a fault as 'kill node=7 round=2 at=0.1'") from None
