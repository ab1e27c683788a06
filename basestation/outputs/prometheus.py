"""An endpoint that Prometheus scrapes: the last round while fresh, and counts since the start."""

import itertools
import logging
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from basestation.outputs.freshness import EXPIRED, Expiry
from basestation.outputs.output import Output
from basestation.outputs.tidy import Grouped, TidyRow, rows, statuses
from basestation.runlog.logfile import Record
from basestation.runlog.punctuality import SlotCounter
from basestation.runlog.schema import RoundStatus
from basestation.runlog.stages import job_of
from basestation.scenario.addresses import host_and_port
from node_agent.errors import BadInput

log = logging.getLogger("rootward")

MAX_VALUES = 20_000
# Over time, every node may take every place of a ranking, and each pair is a series.
_NAMED_PLACES = 3
_STATUSES = get_args(RoundStatus)
_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)


class PrometheusEndpoint(Output):
    """Prometheus gives the label `job` a meaning of its own, so ours is `job_name`.

    A value's node is a series of its own. As a label, it would break the value's line, and restart
    the wait of its alerts, whenever another node took the place. No sample has a timestamp, so
    Prometheus ends a series at the first scrape that lacks it.
    """

    def __init__(self, address: str, network: str, grouped: Grouped, nodes: int) -> None:
        self._address, self._network = address, network
        self._grouped, self._nodes = grouped, nodes
        self._last: tuple[Record | None, Expiry] = None, EXPIRED
        self._slots = SlotCounter()
        self._registry = registry = CollectorRegistry()
        rounds = Counter(
            "rootward_rounds", "Live rounds, by status.", ["network", "status"], registry=registry
        )
        # A series that begins at 0 lets `increase` see its first round.
        self._rounds = {status: rounds.labels(network, status) for status in _STATUSES}
        self._late = Counter(
            "rootward_late_records", "Records of earlier slots.", ["network"], registry=registry
        ).labels(network)
        self._latency = Histogram(
            "rootward_round_latency_seconds",
            "Latency of the live rounds that gave a result.",
            ["network"],
            buckets=_BUCKETS_S,
            registry=registry,
        ).labels(network)
        registry.register(self)

    def start(self, folder: Path) -> None:
        host, port = host_and_port(self._address)
        try:
            self._server, _ = start_http_server(port, host, self._registry)
        except OSError as error:
            raise BadInput(
                f"[outputs] prometheus cannot listen on port {port} of {host}: {error.strerror}; "
                "give a free port, and an address of this host"
            ) from None
        log.info("metrics for Prometheus on port %d of %s", port, host)

    def logged(self, record: Record, expiry: Expiry) -> None:
        self._last = record, expiry
        self._slots.add(record)
        self._rounds[record["status"]].inc()
        if record["status"] != "failed":
            self._latency.observe(record["latency_s"])

    def logged_late(self, record: Record) -> None:
        self._late.inc()

    def stop(self, hurry: bool) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        """Runs on the server's thread. All gauges of one scrape are of one record."""
        yield self._gauge("nodes", "Nodes of the network, with the root.", {(): self._nodes})
        if self._slots.counts.slots:
            yield self._punctuality()
        record, expiry = self._last
        is_stale = expiry.left_s <= 0
        yield self._gauge("stale", "1 while no round is recent enough to serve.", {(): is_stale})
        if record is None:
            return
        began = datetime.fromisoformat(record["slot_at"]).timestamp()
        yield self._gauge("last_round_timestamp_seconds", "When its slot began.", {(): began})
        if is_stale:
            return
        if record["status"] != "failed":
            yield self._gauge(
                "last_round_latency_seconds", "Its latency.", {(): record["latency_s"]}
            )
        states: dict[tuple[str, ...], float] = {
            (job, each): each == status
            for job, status in statuses(record).items()
            for each in _STATUSES
        }
        yield self._gauge("status", "1 for the last round's status.", states, "job_name", "status")
        for lack in ("missing", "incomplete"):
            nodes: dict[tuple[str, ...], float] = {(node,): 1 for node in record.get(lack, ())}
            yield self._gauge(f"{lack}_nodes", f"Nodes {lack} in the last round.", {(): len(nodes)})
            yield self._gauge(f"node_{lack}", "1 for each of those nodes.", nodes, "node")
        yield from self._results(record)

    def _punctuality(self) -> CounterMetricFamily:
        counts, about = self._slots.counts, "Slots, by the result that they had at the deadline."
        family = CounterMetricFamily("rootward_deadline_slots", about, labels=["network", "result"])
        family.add_metric([self._network, "complete"], counts.complete)
        family.add_metric([self._network, "partial"], counts.partial)
        family.add_metric([self._network, "none"], counts.slots - counts.complete - counts.partial)
        return family

    def _results(self, record: Record) -> Iterator[GaugeMetricFamily]:
        values: dict[tuple[str, ...], float] = {}
        nodes: dict[tuple[str, ...], float] = {}
        for row in rows(record, self._grouped):
            if isinstance(row.value, int | float):
                names = row.job, row.group, row.field
                values[(*names, row.frequency_hz) if row.frequency_hz else names] = row.value
                nodes |= {(*names, node): 1 for node in _named_nodes(row)}
        labels = "job_name", "group", "field"
        yield self._gauge("result", "The last result.", _first(values), *labels, "frequency_hz")
        yield self._gauge(
            "result_node", "1 for each node of a value.", _first(nodes), *labels, "node"
        )
        if left_out := sum(max(len(each) - MAX_VALUES, 0) for each in (values, nodes)):
            self._complain(
                f"Prometheus gets only the first {MAX_VALUES:,} values of a result; "
                "use fewer groups, or InfluxDB"
            )
        yield self._gauge("result_values_left_out", "Values over the limit.", {(): left_out})

    def _gauge(
        self, name: str, about: str, values: dict[tuple[str, ...], float], *labels: str
    ) -> GaugeMetricFamily:
        """A job's version is a label of its own, so that its alerts outlast a change."""
        family = GaugeMetricFamily(f"rootward_{name}", about)
        for names, value in values.items():
            named = {"network": self._network, **dict(zip(labels, names, strict=False))}
            job, version = job_of(named.get("job_name", ""))
            if version > 1:
                named |= {"job_name": job, "version": str(version)}
            family.add_sample(family.name, named, value)
        return family


def _named_nodes(row: TidyRow) -> tuple[str, ...]:
    place = row.field.rpartition("/")[2]
    is_far_down = place.isdecimal() and int(place) >= _NAMED_PLACES
    return () if is_far_down else row.nodes or ()


def _first(series: dict[tuple[str, ...], float]) -> dict[tuple[str, ...], float]:
    return dict(itertools.islice(series.items(), MAX_VALUES))
