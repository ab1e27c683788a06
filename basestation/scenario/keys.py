"""Every key of a scenario, with its default, its check and its help. Flags are made from these."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from basestation.display.notebook import tabular
from basestation.scenario import addresses, scheduler_spec
from basestation.scenario import values as v
from basestation.scenario.faults import Fault
from node_agent.model.config import DEFAULT_MAX_MESSAGE, Timing
from node_agent.model.rule import MAX_UNITS
from node_agent.reducers import catalog

MAX_NODES = 1_000_000
BEST_ROOT = "best"
SERVICE_PERIOD_S = 10.0
SCHEDULERS = (
    "root-only",
    "random",
    "all",
    "hold-all",
    "given",
    "heuristic",
    "threshold",
    "local",
    "optimized",
    "exact",
)
REDUCERS = tuple(catalog.BUILT_INS)
_DECIMAL = v.choice("point", "comma")
_SECONDS, _BYTES = v.number(0, 1e4), v.number(0, 1e9, above=True)
_WATTS = v.number(0, 1e6)
_SLOWDOWN = v.number(0, 1e6, above=True)


def key(default: Any, check: v.Check, about: str, *flags: str, code: bool = False) -> Any:
    """`flags` replace the key's own name, where two tables share it. `code` may be a path."""
    metadata = {"check": check, "about": about, "flags": flags, "code": code}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class NetworkKeys:
    nodes: int = key(250, v.whole(1, MAX_NODES), "Nodes of a generated tree, with the root.")
    shape: str = key(
        "random",
        v.choice("random", "balanced", "chain", "star", "mesh"),
        "Generated network: random, balanced, chain, star or mesh.",
    )
    arity: int = key(2, v.whole(1, MAX_NODES), "Most children in a random or balanced tree.")
    degree: float = key(10.0, v.number(5, 1e3), "Mean neighbours of a node in a generated mesh.")
    c_spread: float = key(1.0, v.number(1, 1e3), "Generated c_n vary by up to this factor.")
    t_spread: float = key(1.0, v.number(1, 1e3), "Generated t_n vary by up to this factor.")
    lossy: float = key(
        0.0, v.number(0, 1e3), "Share by which each sibling adds to a generated t_n."
    )
    file: Path | None = key(
        None,
        v.path,
        "Node, link or position table, or graph file.",
        "network",
        "network_file",
        "file",
    )
    columns: tuple[str, ...] | None = key(
        None, v.texts, "The network file's columns, in order.", "network_columns", "columns"
    )
    root: str | None = key(
        None, v.text, "Id of the root, where the file does not show it; or, for `plan`, best."
    )
    range: float | None = key(None, v.number(above=True), "Radio range, for a file of positions.")
    both_ways: bool = key(False, v.boolean, "A link listed in one direction works in both.")
    metric: str | None = key(
        None, v.link_metric, "What links' numbers are: etx, pdr, etx/128, pdr/100, tq, lqi, hops..."
    )
    link_ends: str | None = key(
        None, v.choice("id", "index"), "Whether links in node-link JSON name nodes by id or index."
    )
    decimal: str | None = key(
        None, _DECIMAL, "point or comma, if the network file does not show it.", "network_decimal"
    )
    encoding: str | None = key(
        None, v.encoding, "The network file's encoding.  [default: utf-8]", "network_encoding"
    )
    sheet: str | None = key(None, v.text, "The network workbook's sheet.", "network_sheet")
    c_n: float = key(4.0, v.number(), "Timesteps to process one unit.")
    c_r: float | None = key(None, v.number(), "The root's c_n.  [default: c_n]")
    t_n: float = key(1.0, v.number(above=True), "Timesteps to send one unit.")
    units: int = key(100, v.whole(0, MAX_UNITS), "Units that each node starts with.")
    jitter: float = key(0.05, v.number(0, 1), "Each duration varies by up to this share.")
    round_spread: float = key(
        0.0, v.number(0, 1), "Fitted: how much more real rounds vary, as a share of their time."
    )
    link_rate: str | None = key(
        None, v.with_unit(v.bits_a_second), "Rate of a perfect link, such as 250kbit/s."
    )
    link_delay: str | None = key(
        None, v.with_unit(v.delay_seconds), "One-way delay of a link, such as 5ms.  [default: 0]"
    )
    link_burst: int = key(
        0, v.whole(0, 10**9), "Fitted: bytes that a shaper lets through at once on an idle link."
    )
    medium: str = key(
        "separate",
        v.choice("separate", "wifi", "802.15.4"),
        "separate links, or one shared channel: wifi or 802.15.4.",
    )
    slowdown: float = key(1.0, _SLOWDOWN, "Times slower that a node is than this machine.")
    root_slowdown: float = key(1.0, _SLOWDOWN, "The same for the root.")

    @property
    def link_bits_s(self) -> float | None:
        return None if self.link_rate is None else v.bits_a_second(self.link_rate)

    @property
    def link_delay_s(self) -> float:
        return v.delay_seconds(self.link_delay or "0")

    @property
    def root_c_n(self) -> float:
        return self.c_n if self.c_r is None else self.c_r


@dataclass(frozen=True)
class JobKeys:
    reducer: str = key(
        "stats", v.code_or(*REDUCERS), f"{', '.join(REDUCERS)} or file.py:Name.", code=True
    )
    c_d: float = key(1.0, v.number(), "Work per unit.")
    input: int = key(100, v.whole(1), "A reduce turns this many units...")
    output: int = key(1, v.whole(1), "...into this many.")
    min_input: int = key(200, v.whole(1), "Fewest buffered units that start a reduce.")
    packet: int = key(100, v.whole(1, 10**12), "Most units in one transmission.")
    reduce_timeout: float | None = key(
        None, v.number(0.05, 1e7), "Seconds for one call of the reducer.  [default: auto]"
    )
    bins: int | None = key(None, v.whole(1, catalog.MAX_BINS), "Histogram: bins.  [default: 10]")
    low: float | None = key(
        None,
        v.number(-1e300, 1e300),
        "Extremes: lower limit. Histogram: first edge.  [default: the least reading]",
    )
    high: float | None = key(
        None,
        v.number(-1e300, 1e300),
        "Extremes: upper limit. Histogram: last edge.  [default: the greatest reading]",
    )
    k: int | None = key(
        None, v.whole(1, catalog.MAX_K), "Readings kept.  [default: 10 top-k, 1 extremes]"
    )
    quantiles: tuple[float, ...] | None = key(
        None, v.several(v.number(0, 1)), "Quantiles to report.  [default: 0.5,0.9,0.99]"
    )
    accuracy: float | None = key(
        None, v.number(1e-4, 0.25), "Relative error.  [default: 0.01 quantiles, 0.02 distinct]"
    )
    sample_rate: float | None = key(None, v.number(1e-9), "Spectrum: samples a second.")
    segment: int | None = key(
        None,
        v.whole(catalog.MIN_SEGMENT, catalog.MAX_SEGMENT),
        "Spectrum: samples in a unit.  [default: 256]",
    )
    reading_s: float | None = key(None, _SECONDS, "Measured: seconds to reduce one reading.")
    merge_s: tuple[float, ...] | None = key(
        None, v.several(_SECONDS), "Measured: seconds for each partial into or out of a reduce."
    )
    reduce_s: float | None = key(None, _SECONDS, "Measured: further seconds for each reduce.")
    lift_s: float | None = key(
        None, _SECONDS, "Measured: further seconds for a reduce that has raw readings."
    )
    fan_in_s: float | None = key(
        None, _SECONDS, "Measured: further seconds for each input of a reduce beyond two."
    )
    finish_s: float | None = key(
        None, _SECONDS, "Measured: further seconds for the root to finish the result."
    )
    message_s: float | None = key(
        None, _SECONDS, "Measured: seconds to send or to receive one message."
    )
    wake_s: float | None = key(
        None, _SECONDS, "Measured: further seconds for a message to an idle agent."
    )
    reading_bytes: float | None = key(None, _BYTES, "Measured: bytes of one reading as it is sent.")
    partial_readings: tuple[int, ...] | None = key(
        None, v.several(v.whole(1)), "Measured: rising counts of readings in a partial..."
    )
    partial_bytes: tuple[float, ...] | None = key(
        None, v.several(_BYTES), "...and the bytes of each of those partials."
    )
    group_counts: tuple[float, ...] | None = key(
        None, v.several(v.number(1, 1e9)), "Measured: the groups of 1, 2, 4, 8... nodes together."
    )
    calibrated_for: str | None = key(None, v.text, "Measured: marks the reducer that was measured.")
    units_period: float | None = key(
        None, v.number(1e-9, 1e7), "Measured: seconds in which a stream gives a node's units."
    )


@dataclass(frozen=True)
class NamedJob:
    """One of `[[jobs]]`. `keys` are those that it sets, which job_list.py lists and checks."""

    name: str
    keys: tuple[tuple[str, Any], ...] = ()

    @property
    def channel(self) -> str:
        return str(self.get("channel") or self.name)

    def get(self, name: str) -> Any:
        return dict(self.keys).get(name)

    def changed(self, **keys: Any) -> "NamedJob":
        """None removes a key."""
        merged = dict(self.keys) | keys
        return NamedJob(self.name, tuple((k, x) for k, x in merged.items() if x is not None))


@dataclass(frozen=True)
class ScheduleKeys:
    scheduler: str | None = key(
        None,
        scheduler_spec.scheduler(*SCHEDULERS),
        f"{', '.join(SCHEDULERS)} or file.py:name.  [default: random with a coverage, given "
        "with a table of roles, else optimized]",
        code=True,
    )
    parameters: scheduler_spec.Parameters | None = key(
        None,
        scheduler_spec.parameters,
        "Arguments of your own scheduler, as threshold=3,role=hold.",
    )
    coverage: float | None = key(
        None, v.number(0, 1), "Share of nodes that `random` lets reduce.  [default: 0.5]"
    )
    budget: int | None = key(None, v.whole(0), "Most reducing nodes besides the root.")
    restructure: bool = key(False, v.boolean, "Let `optimized` choose the parents too.")
    max_children: int | None = key(None, v.whole(1), "Most children of a node in a plan.")
    replan: bool = key(True, v.boolean, "Let `optimized` plan again when speeds change.")
    deadline: str | None = key(
        None, v.with_unit(v.limit_seconds), "Time that a round may take, such as 3s."
    )
    objective: str = key(
        "latency",
        v.choice("latency", "traffic", "energy", "lifetime"),
        "What `optimized` plans for: latency, or traffic, energy or lifetime within the deadline.",
    )

    @property
    def named_scheduler(self) -> str | None:
        """A coverage stands for `random`."""
        return self.scheduler or (None if self.coverage is None else "random")

    @property
    def deadline_s(self) -> float | None:
        return None if self.deadline is None else v.limit_seconds(self.deadline)


@dataclass(frozen=True)
class EnergyKeys:
    """These describe the user's device, so none has a default."""

    idle_watts: float | None = key(None, _WATTS, "What a node draws while it waits.")
    compute_watts: float | None = key(None, _WATTS, "What it draws in all while it computes.")
    send_watts: float | None = key(None, _WATTS, "What it draws in all while it sends.")
    receive_watts: float | None = key(None, _WATTS, "What it draws in all while it receives.")
    battery_wh: float | None = key(
        None, v.number(0, 1e9, above=True), "Watt-hours in a node's battery."
    )


@dataclass(frozen=True)
class ReadingsKeys:
    file: Path | None = key(None, v.path, "Table of readings.", "readings", "readings_file")
    columns: tuple[str, ...] | None = key(
        None, v.texts, "The readings file's columns, in order.", "readings_columns"
    )
    node: str | None = key(None, v.text, "Column with the node's id.")
    value: str | None = key(None, v.text_or_list, "Column with the reading; or several, as x,y,z.")
    round: str | None = key(None, v.text, "Column that tells rounds apart.")
    window: str | None = key(
        None, v.window, "Span of that column in one round: a number, or a time such as 10min."
    )
    group: str | None = key(
        None, v.text, "Reduce apart by node, or by a column of the readings or of the nodes."
    )
    at: str | None = key(None, v.text, "Column with the reading's time.  [default: at, or round's]")
    decimal: str | None = key(None, _DECIMAL, "point or comma, if the readings do not show it.")
    encoding: str | None = key(None, v.encoding, "The readings file's encoding.  [default: utf-8]")
    sheet: str | None = key(None, v.text, "The sheet of a workbook of readings.")
    repeated_rows: str | None = key(
        None, v.choice("keep", "drop"), "keep or drop rows that repeat in every cell."
    )
    short_rows: str | None = key(
        None, v.choice("skip", "pad"), "skip rows with too few cells, or pad them at the end."
    )
    dates: str | None = key(
        None,
        v.choice("day-first", "month-first", "year-first"),
        "day-first, month-first or year-first, for 01/02/24.",
    )
    date: str | None = key(None, v.text, "Column with the dates, if round has only times of day.")
    time_format: str | None = key(
        None, v.time_format, "How times are written: as %Y%m%d%H%M, unix, unix-ms or spreadsheet."
    )
    timezone: str | None = key(None, v.text, "Zone of the times and windows, as Europe/Berlin.")
    time_order: str | None = key(
        None, v.choice("rising", "any"), "Where times go back: rising (a new day or boot) or any."
    )
    time_marks: str | None = key(
        None, v.choice("start", "end"), "Whether a time marks its interval's start or end."
    )
    missing_values: tuple[str, ...] | None = key(
        None, v.several(v.code), "Codes and words that stand for no reading, as -9999,ERR."
    )
    valid_range: tuple[float, ...] | None = key(
        None, v.interval, "Least and greatest reading, as -40,85. Others are skipped."
    )
    sensor: str | None = key(None, v.code_or(), "A live sensor, as file.py:name.", code=True)

    @property
    def missing_numbers(self) -> set[float]:
        numbers = set()
        for code in self.missing_values or ():
            with contextlib.suppress(ValueError):
                numbers.add(float(code))
        return numbers


@dataclass(frozen=True)
class RunKeys:
    rounds: int | None = key(
        None,
        v.whole(1),
        "Rounds to run.  [default: 3; all of a readings file; endless as a service]",
    )
    timing: Timing = key(
        "paced",
        v.choice("paced", "free", "real"),
        "paced, free or real. A service with a live sensor defaults to real.",
    )
    step_ms: float | None = key(
        None, v.auto_or(v.number(1e-6, 1e6)), "Milliseconds in a timestep.  [default: auto]"
    )
    period: float | None = key(
        None, v.zero_or(1e-9, 1e7), "Seconds between rounds' starts.  [default: 0; 10 as a service]"
    )
    patience: float = key(5.0, v.number(0.05, 1e5), "Seconds of silence until a node is left out.")
    timeout: float | None = key(
        None, v.auto_or(v.number(0.05, 1e7)), "Seconds until a round fails.  [default: auto]"
    )
    max_message_kb: float = key(
        DEFAULT_MAX_MESSAGE / 1000, v.number(2, 16_000), "Longer messages are sent in parts."
    )
    log_mb: float = key(64.0, v.number(0.001, 1e6), "Size at which logs rotate.")
    broker: str | None = key(
        None,
        v.text,
        "mqtt://host:port or mqtts://...; or, for the emulator's own, mosquitto or amqtt.",
    )
    username: str | None = key(None, v.text, "User name at the broker.")
    password_file: Path | None = key(None, v.path, "File that holds the broker's password.")
    ca_file: Path | None = key(None, v.path, "CA that signed the broker's certificate.")
    cert_file: Path | None = key(None, v.path, "Client certificate for the broker.")
    key_file: Path | None = key(None, v.path, "Key of the client certificate.")
    name: str = key("default", v.text, "Keeps networks on one broker apart.")
    workers: int | None = key(
        None, v.whole(1, 1024), "Emulator processes.  [default: one a core, from 2 to 8]"
    )
    links: str = key(
        "sleeps",
        v.choice("sleeps", "shaped", "ns3"),
        "The emulator's links: the model's sleeps, shaped by the kernel, or ns-3's Wi-Fi.",
    )
    reroute_after: float = key(
        2.0, v.number(0, 1e7), "Seconds until the routes of emulated links follow a fault."
    )
    hop_brokers: bool | None = key(
        None,
        v.boolean,
        "Give each parent its own broker.  [default: in predictions and on shaped links]",
    )
    respawn: bool = key(False, v.boolean, "Restart a dead worker or broker, and go on.")

    @property
    def real_links(self) -> bool:
        """Whether the emulator's nodes have a network between them, and not sleeps."""
        return self.links != "sleeps"

    @property
    def service_period(self) -> float:
        return SERVICE_PERIOD_S if self.period is None else self.period

    @property
    def stream_period_s(self) -> float:
        """How long a stream reads for a service's round, taken as 1 s if rounds do not wait."""
        return self.service_period or 1.0

    @property
    def names_broker(self) -> bool:
        """Whether `broker` is one that the user runs, and not a kind for the emulator to start."""
        return self.broker not in (None, "mosquitto", "amqtt")


@dataclass(frozen=True)
class OutputsKeys:
    """Only a service has outputs, so that a rehearsal never reaches a dashboard."""

    prometheus: str | None = key(
        None, addresses.listening, "Serve metrics on this port of loopback, or on ADDRESS:PORT."
    )
    influxdb: str | None = key(
        None, addresses.influxdb_url, "URL to write to, such as http://host:8086/write?db=NAME."
    )
    influxdb_token_file: Path | None = key(None, v.path, "File with its token, or user:password.")
    influxdb_ca_file: Path | None = key(None, v.path, "CA that signed its certificate.")
    home_assistant: str | None = key(
        None, addresses.broker_url, "Home Assistant's broker, as mqtt://host:port or mqtts://..."
    )
    home_assistant_username: str | None = key(None, v.text, "User name at that broker.")
    home_assistant_password_file: Path | None = key(None, v.path, "File with that user's password.")
    home_assistant_ca_file: Path | None = key(None, v.path, "CA that signed its certificate.")
    home_assistant_prefix: str | None = key(
        None, addresses.topic_prefix, "The discovery prefix.  [default: homeassistant]"
    )


@tabular
@dataclass(frozen=True)
class Scenario:
    seed: int = key(1, v.whole(0, 2**32 - 1), "Seed of trees, plans, jitter and readings.")
    network: NetworkKeys = NetworkKeys()
    job: JobKeys = JobKeys()
    schedule: ScheduleKeys = ScheduleKeys()
    energy: EnergyKeys = EnergyKeys()
    readings: ReadingsKeys = ReadingsKeys()
    run: RunKeys = RunKeys()
    outputs: OutputsKeys = OutputsKeys()
    faults: tuple[Fault, ...] = ()
    jobs: tuple[NamedJob, ...] = ()
    # The keys that the user set, by `Key.flags[0]`. A default that was asked for is not replaced.
    explicit: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # The keys that came from the network's node table, and go when another takes its place.
    inherited: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # What all jobs are grouped by, where this is one of them alone.
    all_groups: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def is_measured(self) -> bool:
        """Whether it has the costs that `calibrate` writes."""
        return self.job.reading_s is not None or any(
            job.get("reading_s") is not None for job in self.jobs
        )

    @property
    def is_physical(self) -> bool:
        """Whether it follows the physical model. Only `real` timing takes the measured times."""
        return self.is_measured and self.run.timing == "real"

    def _parts_(self) -> dict[str, object]:
        """The keys that differ from their defaults or were set, under their names in Python."""
        keys = {
            key.flags[0]: key.value_in(self)
            for key in KEYS
            if key.value_in(self) != key.default or key.flags[0] in self.explicit
        }
        jobs = [{"name": job.name, **dict(job.keys)} for job in self.jobs]
        lists = {"jobs": jobs, "faults": [fault.as_table() for fault in self.faults]}
        return keys | {name: each for name, each in lists.items() if each}


class Key(NamedTuple):
    """`table` is "" at the top level. `flags[0]` is the key's name in Python and in sweeps."""

    table: str
    name: str
    default: Any
    check: v.Check
    about: str
    flags: tuple[str, ...]
    code: bool

    def value_in(self, scenario: Scenario) -> Any:
        return getattr(getattr(scenario, self.table) if self.table else scenario, self.name)


# The keys of the paper's model, which `calibrate` derives and the physical model does not follow.
TIMESTEP_KEYS = ("c_n", "c_r", "t_n", "c_d", "input", "output", "min_input")
# The keys of [network] that describe real links and devices.
HARDWARE_KEYS = ("link_rate", "link_delay", "medium", "slowdown", "root_slowdown")
# The keys of [job] that `calibrate` measures. Those that a scenario may leave out take no time.
REQUIRED_COSTS = (
    *("reading_s", "merge_s", "message_s"),
    *("reading_bytes", "partial_readings", "partial_bytes"),
)
MEASURED_KEYS = (*REQUIRED_COSTS, "reduce_s", "lift_s", "fan_in_s", "finish_s", "wake_s")
# By their flags, the keys that `--help` shows.
USUAL_KEYS = (
    *("nodes", "network", "root", "units", "link_rate", "medium", "reducer", "scheduler"),
    *("readings", "node", "value", "round", "sensor", "rounds", "period", "deadline", "links"),
    *("broker", "prometheus", "influxdb", "home_assistant"),
)

TABLES = ("network", "job", "schedule", "energy", "readings", "run", "outputs")


def _keys() -> Iterator[Key]:
    for table in ("", *TABLES):
        for each in fields(getattr(Scenario, table) if table else Scenario):
            if meta := each.metadata:
                named = {**meta, "flags": meta["flags"] or (each.name,)}
                yield Key(table, each.name, each.default, **named)


KEYS = tuple(_keys())
