"""Times at which the host made something wait that a real network would not have.

All of a run's processes append them to one file, which the basestation empties after each round.
"""

import asyncio
import math
import os
import time
from pathlib import Path

_NOTABLE_S = 0.002
_TICK_S = 0.005


class Holdups:
    def __init__(self, scratch: Path) -> None:
        self.path = scratch / "holdups"

    def note(self, what: str, seconds: float) -> None:
        """It has just gone on, after that long a wait."""
        if seconds > _NOTABLE_S:
            with self.path.open("a") as file:
                file.write(f"{time.monotonic()} {seconds} {what}\n")

    def note_loss(self) -> None:
        self.note("frames", math.inf)

    async def watch_loop(self) -> None:
        """Agents that share an event loop wait for one another, and for a core."""
        while True:
            due = time.monotonic() + _TICK_S
            await asyncio.sleep(_TICK_S)
            self.note("agents", time.monotonic() - due)

    def take_worst(self, since: float) -> tuple[float, str]:
        """The longest wait after that instant, and what waited. A loss is an endless wait."""
        self.path.touch()
        lines = self.path.read_text().split("\n")[:-1]
        os.truncate(self.path, 0)
        worst = 0.0, ""
        for at, seconds, what in (line.split(" ", 2) for line in lines):
            if (after := float(at) - since) > 0:
                waited = float(seconds)
                worst = max(worst, (waited if math.isinf(waited) else min(waited, after), what))
        return worst
