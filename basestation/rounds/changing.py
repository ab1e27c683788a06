"""Takes a log from its last stage to that of the scenario with which the service has started.

The new stage is noted in run.json just before any agent hears of it. Until then the log is as it
was, so a restart begins the change again, with whichever scenario it then has.
"""

import logging
from dataclasses import replace

from basestation.planning.prepared import PreparedRun
from basestation.runlog.folder import RunFolder
from basestation.runlog.stages import Stage, Stages
from basestation.runlog.stored_stages import PLAN, set_aside, write_changes
from node_agent.model.config import RunConfig

log = logging.getLogger("rootward")


class Change:
    """`coming` is the stage that has yet to begin, if the scenario has changed."""

    def __init__(self, prepared: PreparedRun, folder: RunFolder) -> None:
        self._prepared, self._folder = prepared, folder
        if "stages" in folder.state:
            self.stages = Stages.from_json(folder.state["stages"])
            self.coming = self.stages.successor(Stage.of(prepared))
        else:
            self.stages, self.coming = Stages([Stage.of(prepared)]), None

    @property
    def alters_readings(self) -> bool:
        return self.coming is not None and not self.coming.reads_like(self.stages[-1])

    def config_until_then(self) -> RunConfig:
        """The root reads for the last stage's jobs, unless its sensor has changed too."""
        config, last = self._prepared.config, self.stages[-1]
        if self.coming and last.dataset == config.dataset:
            return config._replace(jobs=last.specs)
        return config

    def begin(self, slot: int, step_ms: float | None) -> None:
        assert self.coming is not None
        folder, stages = self._folder, self.stages
        set_aside(folder.path, stages[-1])
        stage = replace(self.coming, slot=slot, round=folder.rounds_logged + 1)
        stages.append(stage)
        self.coming = None
        leavers = stages.leavers(list(stage.nodes))
        folder.note(stages=stages.as_json(), fingerprint=stage.fingerprint, owing_leavers=leavers)
        write_changes(folder.path, stages)
        folder.write_scenario(step_ms)
        self._prepared.write_plan(folder.path / PLAN)
        log.info("from slot %d on: %s", slot, "; ".join(stage.changes))

    def note_owing(self, leavers: list[str]) -> None:
        """`deploy up` leaves the agents of these removed nodes running."""
        if leavers != self._folder.state.get("owing_leavers", []):
            self._folder.note(owing_leavers=leavers)

    def news_of(self, number: int) -> tuple[str, ...]:
        """What has changed since the round before that one."""
        return tuple(
            each for stage in self.stages if stage.round == number for each in stage.changes
        )
