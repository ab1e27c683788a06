"""Plans in a child process, so that a long run does not carry the compiler's 120 MB around.

Pickle here crosses only a pipe between two processes of ours.
"""

import os
import pickle
import subprocess
import sys
import threading

from basestation.planning.model import Model, Roles
from basestation.planning.schedulers.registry import schedule
from basestation.scenario.keys import ScheduleKeys
from node_agent.errors import RootwardError
from node_agent.reducers.executor import child_environment


def schedule_apart(model: Model, keys: ScheduleKeys) -> Roles:
    """As `schedule`, which is called here where a child would save nothing."""
    if keys.scheduler != "optimized" or "numba" in sys.modules:
        return schedule(model, keys)
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=child_environment(), process_group=0
    ) as child:
        assert child.stdin and child.stdout
        pickle.dump((model, keys), child.stdin)
        child.stdin.flush()
        answer = child.stdout.read()
    if not answer:
        raise RootwardError(f"the planner ended with status {child.returncode}; is memory short?")
    roles: Roles | RootwardError = pickle.loads(answer)
    if isinstance(roles, RootwardError):
        raise roles
    return roles


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _main() -> None:
    try:
        model, keys = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        pickle.dump(schedule(model, keys), sys.stdout.buffer)
    except RootwardError as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
