"""Rootward: plan where a sensor network aggregates, then measure it on real agents."""

import sys

try:
    import importlib
    from typing import Any

    import basestation.planning.commands
    import basestation.reports.commands
    import basestation.rounds.commands
    import basestation.scenario.commands
    import deploy.commands
    import emulator.commands
    import emulator.experiments.commands
    from basestation.process import Process
except KeyboardInterrupt:
    if sys.argv[0].rpartition("/")[2] == "rootward":
        sys.exit("rootward: interrupted")
    raise

main = Process(
    "rootward",
    help=__doc__,
    epilog="Example: rootward emulate --nodes 100",
    commands=[
        *emulator.commands.COMMANDS,
        *basestation.rounds.commands.COMMANDS,
        *basestation.planning.commands.COMMANDS,
        *basestation.scenario.commands.COMMANDS,
        *basestation.reports.commands.COMMANDS,
        *emulator.experiments.commands.COMMANDS,
        *deploy.commands.COMMANDS,
    ],
)

# The Python API. A name's module loads at its first use, so that commands start quickly.
_API = {
    "load_scenario": "basestation.scenario.loading",
    "override": "basestation.scenario.loading",
    "load_network": "basestation.scenario.networks",
    "plan": "basestation.planning.outlook",
    "latencies": "basestation.planning.latency",
    "roles_from": "basestation.planning.custom",
    "check_reducer": "basestation.reducing.checking",
    "calibrate": "basestation.reducing.calibration",
    "simulate": "basestation.rounds.simulation",
    "emulate": "emulator.emulation",
    "compare": "emulator.experiments.comparing",
    "sweep": "emulator.experiments.sweeping",
    "reproduce": "emulator.experiments.reproducing",
    "report": "basestation.reports.api",
    "explain": "basestation.reports.api",
    "RootwardError": "node_agent.errors",
    "BadInput": "node_agent.errors",
}
__all__ = [*_API]


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'rootward' has no attribute {name!r}")
    return getattr(importlib.import_module(_API[name]), name)


def __dir__() -> list[str]:
    return __all__
