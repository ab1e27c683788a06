"""`rootward.calibrate`: measures a job here, or fits a scenario to runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from basestation.calibration import calibrate as measuring
from basestation.calibration import saving
from basestation.common.notices import notices_once
from basestation.scenario.keys import Scenario
from basestation.scenario.loading import load_scenario, override
from node_agent.errors import BadInput

if TYPE_CHECKING:
    from basestation.calibration.fitting.fit import Fit

Run = os.PathLike[str] | str
FITTED = "fitted.toml"


def calibrate(
    scenario: Scenario | None = None,
    link_rate: str | None = None,
    slowdown: float | None = None,
    root_slowdown: float | None = None,
    *,
    from_runs: Run | Sequence[Run] | None = None,
    out: Path | str | None = None,
) -> "measuring.Calibration | Fit":
    """The three keys override the scenario's.

    A fit's scenario needs a node table, so both are written: to `out`, or else to fitted.toml.
    """
    keys = {"link_rate": link_rate, "slowdown": slowdown, "root_slowdown": root_slowdown}
    if from_runs is not None:
        runs = [from_runs] if isinstance(from_runs, str | os.PathLike) else from_runs
        given = override(scenario or Scenario(), **keys)
        return fit_runs(list(map(Path, runs)), given, Path(out or FITTED), is_whole=bool(scenario))
    if scenario is None or out is not None:
        raise BadInput("give a scenario to measure; or from_runs to fit, which alone takes `out`")
    return measuring.calibrate(scenario, link_rate, slowdown, root_slowdown)


@notices_once()
def fit_runs(
    runs: list[Path],
    given: Scenario,
    out: Path,
    source: Path | None = None,
    force: bool = False,
    *,
    is_whole: bool,
) -> "Fit":
    """Writes the scenario to `out`, and its node table beside it. `given` came from `source`.

    Unless it `is_whole`, it holds only some keys, and says nothing of the schedule.
    """
    from basestation.calibration.fitting.fit import fit, starting_point, with_schedule

    if not runs:
        raise BadInput("give at least one run to fit")
    evidence = starting_point(runs, given)
    inputs = [source, *(file for history in evidence.histories for file in history.files())]
    file, table = saving.targets(out, given, inputs, force)
    done = with_schedule(fit(evidence), given if is_whole else None)
    # Without a column, `--units` can change them.
    units_in_key = {*done.network.units} == {done.scenario.network.units}
    saving.save_with_table(file, table, done.scenario, done.network, {}, units_in_key)
    return done._replace(scenario=load_scenario(file))
