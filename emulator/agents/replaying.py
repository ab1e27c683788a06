"""Sets the emulator's links to what the network's trace says, at the start of each round."""

import logging
from dataclasses import replace

from basestation.network.replay import Moment, note_coverage
from basestation.planning.prepared import PreparedRun
from basestation.rounds.observer import Observer
from basestation.runlog.schema import Round
from basestation.scenario.faults import Fault
from emulator.agents.fleet import Fleet
from emulator.shaped.testbed import Testbed


class Replayer(Observer):
    """Real links lose frames. Sleeps lose none, so they get longer, or their agent is cut off."""

    def __init__(self, prepared: PreparedRun, fleet: Fleet, testbed: Testbed | None) -> None:
        self._model, self._fleet, self._testbed = prepared.model, fleet, testbed
        self._period_s = prepared.scenario.run.period
        self._hints: tuple[str, ...] = ()
        note_coverage(self._model.network, prepared.rounds(), self._period_s)
        if not testbed and prepared.config.timing == "real":
            logging.getLogger("rootward").warning(
                "real timing has no sleeps to stretch, so only the trace's outages are replayed; "
                "use --links shaped"
            )

    def started(self, number: int, at: float, predicted_s: float | None) -> None:
        moment = Moment(self._model.network, number, self._period_s)
        self._hints = moment.hints(self._model.network)
        if self._testbed:
            self._testbed.replay(moment)
        else:
            self._fleet.replay(self._as_faults(moment))

    def amended(self, record: Round) -> Round:
        return replace(record, hints=(*record.hints, *self._hints))

    def _as_faults(self, moment: Moment) -> dict[str, Fault]:
        network, most = self._model.network, self._model.max_children
        cut_off = moment.cut_off(network, set(), most)
        faults = {node: Fault("cut", node) for node in cut_off}
        tree = network.without(cut_off, most)
        for node, usual, now in zip(tree.ids, tree.t_n, moment.of(tree).t_n, strict=True):
            if now != usual:
                faults[node] = Fault("slow", node, factor=now / usual, only="send")
        return faults
