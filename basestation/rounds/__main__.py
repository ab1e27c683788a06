"""The deployed service: `python -m basestation.rounds PACKED OUT`.

It takes a packed run, so it needs no library but the agent's, tomli-w and those of its outputs.
"""

import sys
from pathlib import Path

from basestation.planning.packing import unpack_run
from basestation.rounds.printing import Printer
from basestation.rounds.service import serve
from node_agent.runtime.event_loop import as_service


def main(prepared: str, out: str) -> None:
    with as_service("basestation"):
        serve(unpack_run(Path(prepared)), out, [Printer(as_json=False)])


if __name__ == "__main__":
    main(*sys.argv[1:])
