"""Which keys each command passes over, and the notices that say so.

One scenario file serves every command, so a key in it that a command has no use for gets a notice
and no error. A command that has no flag for such a key refuses it on the command line.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from basestation.scenario.faults import is_simulated
from basestation.scenario.job_list import all_have_units
from basestation.scenario.keys import (
    HARDWARE_KEYS,
    KEYS,
    TIMESTEP_KEYS,
    EnergyKeys,
    NetworkKeys,
    Scenario,
)
from basestation.scenario.scheduler_spec import is_own

log = logging.getLogger("rootward")

# `compare` and `sweep` are simulations or emulations. `calibrate` hands every key on to its file.
Command = Literal["tree", "check-reducer", "plan", "capacity", "simulation", "emulation", "service"]

_OF_AGENTS = {
    *("reduce_timeout", "timeout", "workers", "respawn", "reroute_after"),
    *("username", "password_file", "ca_file", "cert_file", "key_file"),
}
_OF_ROUNDS = {*_OF_AGENTS, "faults", "replan", "rounds", "log_mb"}
_BEYOND_THE_JOB = {"schedule", "energy", "run", "faults", "jitter"}

# Tables, keys by their flags, and "faults". That only a service has [outputs] goes without saying.
UNUSED: dict[Command, set[str]] = {
    "tree": {*_BEYOND_THE_JOB, "job", "readings"},
    "check-reducer": {*_BEYOND_THE_JOB, *HARDWARE_KEYS, "packet", "reduce_timeout"},
    "plan": _OF_ROUNDS,
    "capacity": {*_OF_ROUNDS, "objective", "energy"},
    "simulation": _OF_AGENTS,
    "emulation": set(),
    "service": {"faults", "workers", "respawn", "links", "reroute_after", "hop_brokers"},
}
_SUBJECTS = {"simulation": "a simulation", "emulation": "an emulation", "service": "a service"}
# The others make the same plan whatever the objective.
FOLLOW_OBJECTIVE = ("optimized", "exact")


def note_unused(
    command: Command, scenarios: Iterable[Scenario], scheduler: str | None = None
) -> None:
    """Each notice is given once. `scheduler` is the one that was chosen where none is named."""
    warnings, keys = list[str](), list[str]()
    for scenario in scenarios:
        keys += _set_keys(scenario, UNUSED[command])
        if "schedule" not in UNUSED[command]:
            warnings += _of_the_scheduler(scenario, scheduler, "objective" in UNUSED[command])
        has_energy = scenario.energy != EnergyKeys() and "energy" not in UNUSED[command]
        if has_energy and not scenario.is_physical:
            warnings += ["[energy] is not used; it needs a calibrated scenario, with real timing"]
        if all_have_units(scenario) and scenario.network.units != NetworkKeys.units:
            warnings += ["[network] units is not used, since each of [[jobs]] has its own"]
        if command == "simulation":
            warnings += _of_a_simulation(scenario)
    if keys:
        subject = _SUBJECTS.get(command, f"`{command}`")
        log.info(f"{subject} does not use {', '.join(dict.fromkeys(keys))}")
    for warning in dict.fromkeys(warnings):
        log.warning(warning)


def note_timestep_flags(scenario: Scenario, flags: Mapping[str, object]) -> None:
    """Only flags get this notice, since `calibrate` writes these keys into every file."""
    given = [name for name in TIMESTEP_KEYS if flags.get(name) is not None]
    if given and scenario.is_physical:
        log.warning(
            f"--{given[0].replace('_', '-')} is a key of the model in timesteps, and this scenario "
            "is in seconds and bytes; change --slowdown or --link-rate, or use --timing paced"
        )


def _set_keys(scenario: Scenario, unused: set[str]) -> Iterator[str]:
    """Those of them that the user has changed."""
    for key in KEYS:
        name = key.flags[0]
        is_set = name in scenario.explicit and key.value_in(scenario) != key.default
        if is_set and key.table in unused:
            yield f"[{key.table}]"
        elif is_set and name in unused:
            yield f"[{key.table}] {key.name}"
    if scenario.jobs and "job" in unused:
        yield "[[jobs]]"
    if scenario.faults and "faults" in unused:
        yield "[[faults]]"


def _of_the_scheduler(scenario: Scenario, chosen: str | None, no_objective: bool) -> Iterator[str]:
    keys = scenario.schedule
    name = keys.named_scheduler or chosen or "optimized"
    if keys.coverage is not None and name != "random":
        yield "[schedule] only `random` uses coverage"
    if keys.parameters and not is_own(name):
        yield "[schedule] only your own schedulers use parameters"
    # An objective that came with a node table is the one that its plan was made for.
    was_followed = name == "given" and "objective" in scenario.inherited
    is_followed = name in FOLLOW_OBJECTIVE or was_followed
    if keys.objective != "latency" and not (is_followed or no_objective):
        plan = "the roles in the node table do" if name == "given" else f"`{name}` does"
        yield (
            f"[schedule] {plan} not follow the objective; "
            f"to plan for {keys.objective}, add --scheduler optimized"
        )
    if keys.restructure and name != "optimized":
        yield f"[schedule] only `optimized` restructures; the scheduler is {name}"


def _of_a_simulation(scenario: Scenario) -> Iterator[str]:
    if scenario.readings.sensor:
        yield (
            "[readings] a simulation does not call the sensor, so its results are synthetic; "
            "each node holds as many readings as `units` says"
        )
    others = [fault for fault in scenario.faults if not is_simulated(fault)]
    kinds = [f"{fault.kind} of a worker" if fault.worker else fault.kind for fault in others]
    if kinds:
        yield (
            f"faults are left out ({', '.join(dict.fromkeys(kinds))}): a simulation can kill, "
            "restart, power off or slow a node, and only an emulation injects the others"
        )
