"""What a physical scenario says of its devices, its reducer and its links."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from basestation.network.tree import Network, NodeGroups
from basestation.planning.energy import Power, power_of
from basestation.scenario.keys import MEASURED_KEYS, REQUIRED_COSTS, JobKeys, Scenario
from node_agent.errors import BadInput
from node_agent.model.config import MeasuredPartial
from node_agent.reducers.aggregator import LIGHT

# Records and traces count timesteps, so a physical scenario has them too.
DEFAULT_STEP_MS = 1.0


@dataclass(frozen=True)
class Hardware:
    """The scenario's keys of the same names, in seconds, bytes and bits a second.

    `merge_s` has a value for each of `partial_readings`. `c_n` and `t_n` are those of a usual node
    and a perfect link: a node with twice that `c_n` computes half as fast, and a link with twice
    that `t_n` takes two transmissions a frame. With `hop_brokers`, every parent has a broker,
    whatever the network says. `name_bytes` is the length of the run's name in a topic. Rounds
    that leave enough of `booking_period_s` begin from the timetable, and the others are announced.
    """

    reading_s: float
    merge_s: tuple[float, ...]
    message_s: float
    reading_bytes: float
    partial_readings: tuple[int, ...]
    partial_bytes: tuple[float, ...]
    link_bits_s: float | None
    reduce_s: float = 0.0
    lift_s: float = 0.0
    fan_in_s: float = 0.0
    finish_s: float = 0.0
    wake_s: float = 0.0
    # With these, the partials are those of one group. See groups.py.
    group_counts: tuple[float, ...] = ()
    node_groups: NodeGroups = ()
    link_delay_s: float = 0.0
    medium: str = "separate"
    slowdown: float = 1.0
    root_slowdown: float = 1.0
    c_n: float = 4.0
    c_r: float = 4.0
    t_n: float = 1.0
    # Whether a reduce goes to the reducer's own process and back, which is a message each way.
    reduces_apart: bool = False
    emulated: bool = False
    hop_brokers: bool = False
    tls: bool = False
    name_bytes: int = len("default")
    booking_period_s: float = 0.0
    round_spread: float = 0.0
    link_burst: int = 0
    max_message: int = 128_000
    power: Power | None = None
    # These two count only for energy, and are None without `power`.
    battery_wh: float | None = None
    period_s: float | None = None
    # Whether the nodes are the bare clients of the rival `direct`.
    bare: bool = False

    def identity(self, network: Network) -> list[object]:
        """What the rounds of one log have in common. Stored logs are known by its hash."""
        measured = [getattr(self, name) for name in MEASURED_KEYS]
        medium = {"separate": False, "wifi": True}.get(self.medium, self.medium)
        links = self.link_bits_s, self.link_delay_s, medium, network.rate, network.delay
        return [*measured, *links, self.slowdown, self.root_slowdown, *self.group_counts]

    @property
    def shared(self) -> bool:
        """Whether the links are radios on one channel."""
        return self.medium != "separate"

    @property
    def booked(self) -> bool:
        """Whether any round can be."""
        return self.booking_period_s > 0

    @cached_property
    def partials(self) -> list[MeasuredPartial]:
        return list(map(MeasuredPartial, self.partial_readings, self.partial_bytes, self.merge_s))

    def slowness(self, network: Network, i: int) -> float:
        """How many times longer a reduce takes on that node than where it was measured."""
        usual = self.c_n if i else self.c_r
        relative = network.c_n[i] / usual if usual else 1.0
        return relative * (self.slowdown if i else self.root_slowdown)

    def handling_s(self, i: int) -> float:
        """That node's time for a message."""
        return self.message_s * self._agent_slowdown(i)

    def waking_s(self, i: int) -> float:
        """How much longer a message takes to that node when it is idle."""
        return self.wake_s * self._agent_slowdown(i)

    def _agent_slowdown(self, i: int) -> float:
        """The emulator slows reduces down, and nothing else."""
        return 1 if self.emulated else self.slowdown if i else self.root_slowdown

    def bits_s(self, network: Network, i: int) -> float:
        rate = (network.rate and network.rate[i]) or self.link_bits_s
        assert rate
        return rate

    def delay_s(self, network: Network, i: int) -> float:
        delay = network.delay[i] if network.delay else None
        return self.link_delay_s if delay is None else delay

    def is_direct(self, network: Network, i: int) -> bool:
        """Whether the node publishes at a broker on its parent, other than the basestation's."""
        parent = network.parent[i]
        return parent > 0 and (
            self.hop_brokers or bool(network.brokers and network.brokers[parent])
        )

    def follows_tree(self, network: Network) -> bool:
        """Whether a Start is passed from parent to child, and traces are rare."""
        return self.hop_brokers or network.brokers is not None


def has_hop_brokers(scenario: Scenario, network: Network | None) -> bool:
    """Whether every parent has a broker, whatever a node table says.

    Shaped links have them. The physical model assumes them, as `deploy` sets them up, unless the
    user has named the brokers. A real run always names its broker, or says that it has none.
    """
    run = scenario.run
    if run.hop_brokers is not None:
        return run.hop_brokers
    has_named_brokers = run.names_broker or bool(network and network.brokers)
    return run.real_links or (scenario.is_physical and not has_named_brokers)


def measured_costs(job: JobKeys) -> dict[str, Any]:
    """All that `calibrate` writes, or nothing."""
    lacking = [name for name in REQUIRED_COSTS if getattr(job, name) is None]
    measured = {name: value for name in MEASURED_KEYS if (value := getattr(job, name)) is not None}
    if lacking and measured:
        raise BadInput(f"[job] has measured costs, but no {lacking[0]}; run `rootward calibrate`")
    return measured


def hardware_of(scenario: Scenario, network: Network, job_name: str = "") -> Hardware:
    job, keys, run = scenario.job, scenario.network, scenario.run
    measured = measured_costs(job)
    points = measured["partial_readings"]
    if len(measured["merge_s"]) == 1:
        measured["merge_s"] *= len(points)
    for name in ("partial_bytes", "merge_s"):
        if len(measured[name]) != len(points):
            raise BadInput(
                f"[job] {name} needs a value for each of the {len(points)} partial_readings"
            )
    if any(a >= b for a, b in itertools.pairwise(points)):
        raise BadInput("[job] each of partial_readings must be greater than the one before")
    if keys.link_bits_s is None and None in (network.rate or (None,) * len(network))[1:]:
        raise BadInput("[network] the job has measured costs, so links need a rate; set link_rate")
    power = power_of(scenario.energy)
    return Hardware(
        **measured,
        group_counts=(job.group_counts or ()) if scenario.readings.group else (),
        node_groups=dict(network.groups).get(job_name, ()),
        link_bits_s=keys.link_bits_s,
        link_delay_s=keys.link_delay_s,
        medium=keys.medium,
        slowdown=keys.slowdown,
        root_slowdown=keys.root_slowdown,
        c_n=keys.c_n,
        c_r=keys.root_c_n,
        t_n=keys.t_n,
        reduces_apart=job.reducer not in LIGHT,
        emulated=run.real_links,
        hop_brokers=has_hop_brokers(scenario, network),
        tls=(run.broker or "").startswith("mqtts:"),
        name_bytes=len(run.name),
        booking_period_s=run.period or 0.0,
        round_spread=keys.round_spread,
        # The emulator's links have none.
        link_burst=keys.link_burst if keys.medium == "separate" and not run.real_links else 0,
        max_message=round(run.max_message_kb * 1000),
        power=power,
        battery_wh=scenario.energy.battery_wh,
        period_s=run.period if power else None,
    )
