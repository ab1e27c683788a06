"""Rootward: plan where a sensor network aggregates, then measure it on real agents."""

import sys

try:
    import importlib
    from typing import Any

    import basestation.cli.calibrate
    import basestation.cli.init
    import basestation.cli.plan
    import basestation.cli.report
    import basestation.cli.run
    import basestation.cli.tree
    import deploy.commands
    import deploy.samples.command
    import emulator.commands
    import emulator.experiments.commands
    from basestation.cli.program import Program
    from basestation.common.version import VERSION
except KeyboardInterrupt:
    if sys.argv[0].rpartition("/")[2] == "rootward":
        sys.exit("rootward: interrupted")
    raise

__version__ = VERSION

main = Program(
    "rootward",
    help=__doc__,
    epilog="Example: rootward init my-site",
    commands=[
        *basestation.cli.init.COMMANDS,
        *emulator.commands.COMMANDS,
        *basestation.cli.run.COMMANDS,
        *basestation.cli.plan.COMMANDS,
        *basestation.cli.tree.COMMANDS,
        *basestation.cli.calibrate.COMMANDS,
        *basestation.cli.report.COMMANDS,
        deploy.samples.command.samples,
        *emulator.experiments.commands.COMMANDS,
        *deploy.commands.COMMANDS,
    ],
)

# The Python API. A name's module loads at its first use, so that commands start quickly.
_API = {
    "load_scenario": "basestation.scenario.loading",
    "override": "basestation.scenario.loading",
    "load_network": "basestation.network.loader",
    "plan": "basestation.planning.outlook",
    "capacity": "basestation.planning.sizing.capacity",
    "latencies": "basestation.planning.outlook",
    "roles_from": "basestation.planning.schedulers.by_node",
    "schedule_from": "basestation.planning.schedulers.by_node",
    "check_reducer": "basestation.calibration.check_reducer",
    "calibrate": "basestation.calibration.api",
    "simulate": "basestation.rounds.simulation",
    "emulate": "emulator.emulation",
    "compare": "emulator.experiments.compare.compare",
    "sweep": "emulator.experiments.sweep.sweep",
    "reproduce": "emulator.experiments.paper.reproduce",
    "report": "basestation.reports.api",
    "explain": "basestation.reports.api",
    "samples": "deploy.samples.api",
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
