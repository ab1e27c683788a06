"""The schedulers that agents run among themselves, by name."""

from node_agent.scheduler import heuristic, local

DISTRIBUTED = {"local": local.SWEEPS, "heuristic": heuristic.SWEEPS}
