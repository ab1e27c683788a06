"""What the physical model gives for a round."""

from collections.abc import Iterable
from typing import NamedTuple

from basestation.planning.model import Model, Roles


class Prediction(NamedTuple):
    """Each list has an entry for each node, in the network's order.

    `up_bytes` and `down_bytes` crossed the link to the node's parent, with all headers, and are 0
    for the root. `sending_s` and `receiving_s` are the times for which the node's links carried
    frames from it and to it. A node may compute during either.
    """

    latency_s: float
    up_bytes: list[float]
    down_bytes: list[float]
    computing_s: list[float]
    sending_s: list[float]
    receiving_s: list[float]


def predict(model: Model, roles: Roles, rounds: Iterable[int] = (1,)) -> list[Prediction]:
    """One for each of those rounds' jitter draws. The model must have `hardware`."""
    raise NotImplementedError
