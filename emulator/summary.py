"""How close an emulation came to its prediction, and whether the host kept up."""

import statistics
from array import array
from collections.abc import Container, Mapping
from typing import NamedTuple

from basestation.common.text import counted
from basestation.display.notebook import tabular
from basestation.network.tree import Network
from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.rounds.prediction.auto_step import packet_steps
from basestation.runlog.folder import RunFolder
from basestation.runlog.schema import HOST_LIMIT, Round
from emulator.lag import Percentiles, packet_lags
from node_agent.protocol.messages import NodeTrace

# Past this share of a round, and past a packet's time, lateness is more than noise.
_LATE = 0.05
# On shaped links these carry the run's set-up, which the model does not predict.
_SET_UP_ROUNDS = 2


@tabular
class EmulationSummary(NamedTuple):
    """Of the rounds that met no fault, needed no retry and lost no node of the tree.

    `error` is their median. `partial` counts those that lack readings from outside the tree. On
    shaped links it leaves out the rounds of the `set_up`, and later ones that the host `held_up`.
    """

    rounds: int
    error: float | None
    lag_p50_ms: float | None
    lag_p99_ms: float | None
    dropped: int
    kept_up: bool
    partial: int
    packets: int
    shaped: bool = False
    calibrated: bool = False
    set_up: int = 0
    held_up: int = 0

    def lines(self) -> list[str]:
        lines, left_out = [], []
        if self.set_up:
            left_out.append(f"{counted(self.set_up, 'round')} of set-up")
        if self.held_up:
            left_out.append(f"{counted(self.held_up, 'round')} in which {HOST_LIMIT}")
        without = f"; left out {' and '.join(left_out)}" if left_out else ""
        if self.error is not None:
            rounds = f"median of {counted(self.rounds, 'undisturbed round')}"
            if self.partial:
                rounds = f"median of {counted(self.rounds, 'round')}, {self.partial:,} partial"
            lines.append(f"error against the prediction: {self.error:+.2%} ({rounds}{without})")
        elif left_out:
            lines.append(f"error against the prediction: unknown (no undisturbed round{without})")
        if self.lag_p50_ms is not None:
            # Of fewer than 100 packets, the 99th percentile is the latest one.
            tail = "p99" if self.packets >= 100 else "max"
            lines.append(f"packet lag: p50 {self.lag_p50_ms:g} ms, {tail} {self.lag_p99_ms:g} ms")
        if self.dropped:
            lines.append(f"malformed or oversized messages dropped: {self.dropped}")
        if not self.kept_up:
            fix = "Raise --step-ms or use fewer nodes; if the reducer is slow, run `calibrate`."
            if self.shaped:
                fix = "Use fewer nodes, slower links or more cores."
            elif self.calibrated:
                fix = "Use --links shaped, raise --step-ms or use fewer nodes."
            lines.append(
                f"The host could not keep up, so these latencies include its overload. {fix}"
            )
        return lines


class Summarizer(Observer):
    def __init__(self) -> None:
        self._errors, self._predictions = array("d"), array("d")
        self._lags, self._lags_when_late = Percentiles(), Percentiles()
        self._nodes: Container[str] = ()
        self._dropped = self._overruns = self._partial = self._set_up = self._held_up = 0
        self._shaped = False
        self._timing, self._packet_steps, self._step_ms = "real", 0.0, 0.0

    def began(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self._timing, self._packet_steps = prepared.config.timing, packet_steps(prepared.model)
        self._nodes = prepared.model.network.index
        self._shaped = prepared.scenario.run.real_links

    def agents_ready(self, step_ms: float | None) -> None:
        self._step_ms = step_ms or 0.0

    def traced(
        self, record: Round, tree: Network, reports: Mapping[str, NodeTrace], dropped: int
    ) -> None:
        self._dropped += dropped
        if record.status == "failed" or record.attempts > 1 or record.faults:
            return
        if any(node in self._nodes for node in record.missing):
            return
        if self._shaped and record.number <= _SET_UP_ROUNDS:
            self._set_up += bool(record.predicted_s)
            return
        if any(hint.startswith(HOST_LIMIT) for hint in record.hints):
            self._held_up += bool(record.predicted_s)
            return
        # Without a step, a timestep of real timing is a millisecond.
        lags = packet_lags(tree, reports, self._timing == "paced")
        lags_ms = [lag * (self._step_ms or 1.0) for lag in lags]
        self._lags.add(lags_ms)
        latency_s = record.latency_s or 0.0
        if predicted := record.predicted_s:
            self._errors.append(latency_s / predicted - 1)
            self._predictions.append(predicted)
            self._partial += record.status == "partial"
            if latency_s <= predicted:
                return
        self._lags_when_late.add(lags_ms)
        if self._timing == "paced":
            model_s = (record.latency_steps or 0.0) * self._step_ms / 1000
            self._overruns += latency_s > (1 + _LATE) * model_s + 0.005

    def summary(self) -> EmulationSummary:
        p50, p99 = self._lags.percentile(0.5), self._lags.percentile(0.99)
        round_ms = 1000 * statistics.median(self._predictions or [0])
        bearable = max(self._packet_steps * self._step_ms, _LATE * round_ms, 5)
        lagged = self._timing != "real" and (self._lags_when_late.percentile(0.99) or 0) > bearable
        error = statistics.median(self._errors) if self._errors else None
        kept_up = not (lagged or self._overruns)
        rounds, packets = len(self._errors), len(self._lags)
        return EmulationSummary(
            rounds,
            error,
            p50,
            p99,
            self._dropped,
            kept_up,
            self._partial,
            packets,
            set_up=self._set_up,
            held_up=self._held_up,
        )
