"""Prints measured figures beside their targets, and fails the benchmark if one is missed."""

import sys
import time
from collections.abc import Callable


class Targets:
    def __init__(self, title: str) -> None:
        self.missed = False
        print(f"\n== {title}", flush=True)

    def note(self, what: str, value: float, unit: str = "") -> None:
        self._print(what, value, unit, "")

    def at_most(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._judge(what, value, unit, f"at most {limit:g}", value <= limit)

    def at_least(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._judge(what, value, unit, f"at least {limit:g}", value >= limit)

    def run_parts(self, *parts: Callable[["Targets"], None]) -> None:
        """Run those that the command line names, or else all, and say how long each took."""
        by_name = {part.__name__: part for part in parts}
        if unknown := [name for name in sys.argv[1:] if name not in by_name]:
            sys.exit(f"no part is called {unknown[0]!r}; there are {', '.join(by_name)}")
        for name in sys.argv[1:] or by_name:
            began = time.monotonic()
            by_name[name](self)
            print(f"({name} took {time.monotonic() - began:.0f} s)", flush=True)

    def exit(self) -> None:
        sys.exit(int(self.missed))

    def _judge(self, what: str, value: float, unit: str, target: str, met: bool) -> None:
        self.missed |= not met
        self._print(what, value, unit, f"{'met' if met else 'MISSED'}: {target}")

    def _print(self, what: str, value: float, unit: str, verdict: str) -> None:
        print(f"{what:<68}{value:>10.4g} {unit:<5} {verdict}".rstrip(), flush=True)
