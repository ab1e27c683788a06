"""A scenario and its network while they are being fitted, and what the model makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from basestation.network.plan import Plan
from basestation.network.tree import Network
from basestation.planning.hardware import Hardware
from basestation.planning.inputs import build_model
from basestation.planning.model import Model
from basestation.planning.physical.compiled import CompiledSimulation
from basestation.planning.physical.prediction import read_trace
from basestation.planning.simulator import Simulated
from basestation.scenario.job_list import alone, each_job
from basestation.scenario.keys import JobKeys, Scenario
from basestation.scenario.loading import override

# By job and node.
Units = Sequence[Sequence[int]]


def short(value: float) -> float:
    return float(f"{value:.4g}")


class Load(NamedTuple):
    """What rounds were like. Those that are not `booked` begin late, by the way of their Start."""

    plan: Plan
    units: Units
    booked: bool


class Draft(NamedTuple):
    scenario: Scenario
    network: Network

    def model(self, units: Units | None = None) -> Model:
        return build_model(self.scenario, self.network, units)

    @property
    def hardware(self) -> Hardware:
        hardware = self.model().hardware
        assert hardware is not None
        return hardware

    def traces(self, load: Load, draws: int) -> list[Simulated]:
        simulation = CompiledSimulation(self._model_of(load), tracing=True)
        rounds = simulation.rounds(load.plan, range(1, draws + 1))
        return [read_trace(simulation, done) for done in rounds]

    def latencies_s(self, load: Load, draws: int) -> list[float]:
        simulation = CompiledSimulation(self._model_of(load))
        rounds = simulation.rounds(load.plan, range(1, draws + 1))
        return [simulation.column(done.world, "latency_s")[0] for done in rounds]

    def _model_of(self, load: Load) -> Model:
        return self.model(load.units).with_booking(load.booked)

    def job(self, at: int) -> JobKeys:
        return alone(self.scenario, each_job(self.scenario)[at]).job

    def with_keys(self, **keys: Any) -> Self:
        return self._replace(scenario=override(self.scenario, **keys))

    def with_job(self, at: int, **keys: Any) -> Self:
        jobs = list(self.scenario.jobs)
        if not jobs:
            return self.with_keys(**keys)
        jobs[at] = jobs[at].changed(**keys)
        return self._replace(scenario=replace(self.scenario, jobs=tuple(jobs)))

    def with_cells(self, **columns: Any) -> Self:
        return self._replace(network=replace(self.network, **columns))

    def slower_nodes(self, common: float, root: float, own: Mapping[int, float]) -> Self:
        """Some nodes have a factor of their `own`, on top of the `common` one."""
        keys = self.scenario.network
        c_n = [short(c * own[i]) if i in own else c for i, c in enumerate(self.network.c_n)]
        slowdowns = {"slowdown": keys.slowdown * common, "root_slowdown": keys.root_slowdown * root}
        within_limits = {name: short(min(factor, 1e6)) for name, factor in slowdowns.items()}
        return self.with_keys(**within_limits).with_cells(c_n=tuple(c_n))

    def slower_links(self, common: float, own: Mapping[int, float]) -> Self:
        """The same for links. Radios have only a few rates, so there the factors go into t_n."""
        keys, network = self.scenario.network, self.network
        factors = [common * own.get(i, 1.0) for i in range(1, len(network))]
        if keys.medium != "separate":
            t_n = [short(t * factor) for t, factor in zip(network.t_n[1:], factors, strict=True)]
            return self.with_cells(t_n=(network.t_n[0], *t_n))
        rates: list[float | None] = [None]
        for i, factor in enumerate(factors, 1):
            rate = network.row(i).rate or (keys.link_bits_s if i in own else None)
            rates.append(rate and short(rate / factor))
        fitted = self.with_cells(rate=tuple(rates) if any(rates) else None)
        return fitted.with_rate(keys.link_bits_s / common) if keys.link_bits_s else fitted

    def with_rate(self, bits_s: float) -> Self:
        return self.with_keys(link_rate=f"{short(bits_s / 1000):.12g}kbit/s")
