"""Follows the nodes' speeds through their reports.

- Rounds with a retry, a resend, a broker detour or an overloaded emulator are ignored.
- A relay that sends at its usual speed again is assumed to compute at its usual speed too.
- With `real` timing in timesteps, a send is timed to its arrival, and counts only if the packet is
  at least half full. A difference of under 20 ms does not count.
- In a physical scenario, a difference counts only if all nodes reported, and it exceeds 20 ms and a
  tenth of the round. Links that share a channel or broker get one common factor.
"""

from basestation.planning.model import CLEAR, NOISE_S, Factors, Model, Reports, Schedule
from node_agent.model import rule
from node_agent.model.config import Timing


class Speeds:
    """`model` is the scenario's, with the c_n and t_n that the nodes have shown since.

    A change counts once it is `CLEAR`, in one direction, in two reports running.
    """

    def __init__(self, model: Model, timing: Timing) -> None:
        self.model = self._scenario = model
        self._timing = timing
        self._factors: Factors = {}
        self._suspected: Factors = {}

    def observe(self, run: Schedule, number: int, reports: Reports) -> None:
        """`run` has `model`, on the part of its network that took the round."""
        changed, seen = {}, self._seen(run, number, reports)
        for speed, factor in seen.items():
            believed = self._factors.get(speed, 1.0)
            ratios = factor / believed, self._suspected.pop(speed, believed) / believed
            if min(ratios) > CLEAR or max(ratios) < 1 / CLEAR:
                changed[speed] = factor
            elif not 1 / CLEAR <= ratios[0] <= CLEAR:
                self._suspected[speed] = factor
        for (node, kind), factor in changed.items():
            # A slow node that was made a relay cannot show that it computes quickly again.
            if kind == rule.SEND and factor < CLEAR and (node, rule.COMPUTE) not in seen:
                self._factors.pop((node, rule.COMPUTE), None)
        if changed:
            self._factors |= changed
            self.model = self._scenario.slowed(self._factors)

    def confirm(self) -> None:
        """A round has gone as predicted, so a change that the one before showed has not lasted."""
        self._suspected.clear()

    def _seen(self, run: Schedule, number: int, reports: Reports) -> Factors:
        """Relative to the scenario's speeds, and by the whole network's indices."""
        rows, seen = self.model.network.rows_of(run.model.network), {}
        observed = run.model.observe(run.plan, number, reports, self._timing, NOISE_S)
        for (i, kind), off_by in observed.items():
            factor = off_by * self._factors.get((rows[i], kind), 1.0)
            seen[rows[i], kind] = float(f"{factor:.4g}")
        return seen
