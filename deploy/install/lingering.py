"""Keeps the agents of removed nodes running until the log has collected what they owe it."""

import json
import logging
import math
import shlex
import time
from collections.abc import Collection, Mapping

from basestation.common.text import listed
from basestation.planning.prepared import PreparedRun
from basestation.runlog.stages import Stages
from basestation.runlog.state import STATE
from deploy.hosts.facts import Facts
from deploy.hosts.site import FORMER
from deploy.hosts.ssh import Shell

log = logging.getLogger("rootward")

_POLL_S = 1.0


def lingering_agents(prepared: PreparedRun, facts: Mapping[str, Facts]) -> dict[str, str]:
    """The host of each running agent whose node is no longer in the network, and may owe slots."""
    has_late_rounds = prepared.config.source == "sensor" and prepared.scenario.run.period != 0
    if not has_late_rounds or prepared.rounds(service=True) < math.inf:
        return {}
    return {
        node: host.removesuffix(FORMER)
        for host, own in facts.items()
        for service, node in own.nodes.items()
        if node not in prepared.model.network.index and own.state_of(service) == "running"
    }


def wait_until_settled(shell: Shell, folder: str, nodes: Collection[str], wait_s: float) -> bool:
    """False if time ran out. A node of the log's last stage has not even been removed yet."""
    log.info("waiting for what the removed node %s still owes", listed(nodes))
    deadline = time.monotonic() + wait_s
    while True:
        state = json.loads(shell.output(f"cat {shlex.quote(folder)}/{STATE}"))
        stages = Stages.from_json(state.get("stages", ()))
        awaited = [*state.get("owing_leavers", ()), *(stages[-1].nodes if stages else nodes)]
        owing = [node for node in nodes if node in awaited]
        if not owing:
            return True
        if time.monotonic() > deadline:
            log.warning("node %s still owes readings; run `up` again to remove it", listed(owing))
            return False
        time.sleep(_POLL_S)
