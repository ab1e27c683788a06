"""Tells the user which brokers a prediction assumes."""

import contextlib
import logging
from collections.abc import Iterable

from basestation.common.notices import notices_once
from basestation.network.loader import load_network
from basestation.network.tree import Network
from basestation.planning.hardware import has_hop_brokers
from basestation.scenario.keys import Scenario
from node_agent.errors import BadInput

log = logging.getLogger("rootward")


def assumed_brokers(scenario: Scenario, network: Network) -> str:
    assumed = "that all messages cross one broker at the root"
    if has_hop_brokers(scenario, network):
        assumed = "a broker at each parent, as `deploy` sets up; --no-hop-brokers assumes only one"
    elif network.brokers:
        assumed = "the brokers of the node table's `broker` column"
    return f"the prediction assumes {assumed}"


def note_brokers(scenarios: Iterable[Scenario]) -> None:
    """For an experiment, whose points give no notices of their own."""
    kinds = {
        (each.network.file, each.run.hop_brokers, each.run.broker, each.run.links): each
        for each in scenarios
        if each.is_physical
    }
    notices = set()
    for scenario in kinds.values():
        # A point that cannot run says so itself.
        with notices_once(logging.CRITICAL), contextlib.suppress(BadInput):
            notices.add(assumed_brokers(scenario, load_network(scenario)))
    for notice in sorted(notices):
        log.info(notice)
