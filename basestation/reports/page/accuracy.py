"""Rounds' measured latencies beside their predictions."""

import math
from typing import Any

import numpy as np

from basestation.reports.formatting import MAX_TEXT
from basestation.runlog.history import History

_SPREAD, _WORST = 400, 50


def accuracy(history: History) -> dict[str, Any] | None:
    """A long log gives evenly spread rounds, and those that were farthest off either way."""
    measured, predicted = history.latencies, history.predictions
    known = np.flatnonzero(history.paired)
    if not len(known):
        return None
    by_error = known[np.argsort(measured[known] / predicted[known])]
    spread = known[:: math.ceil(len(known) / _SPREAD)]
    shown = np.unique(np.concatenate([spread, by_error[:_WORST], by_error[-_WORST:]])).tolist()
    points = [
        {
            "at": at,
            "round": str(history.rounds[at].round)[:MAX_TEXT],
            "predicted": predicted[at].item(),
            "measured": measured[at].item(),
            "disturbed": history.rounds[at].disturbed,
        }
        for at in shown
    ]
    return {"points": points, "of": len(known)}
