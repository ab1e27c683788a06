"""Child processes that cannot outlive this one."""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from node_agent.errors import BadInput
from node_agent.reducers.executor import child_environment

# The pipe closes however this process ends, kill -9 included. The group's leader then removes
# the scratch folder and kills the group: paused children and their own children too.
_GUARD = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$1"; kill -9 0'
_SPARE_FILES = 64


class Children:
    """One process group, apart from the terminal's, and a scratch folder."""

    def __init__(self, scratch: Path, group: int) -> None:
        self.scratch, self._group = scratch, group
        self.started: list[subprocess.Popen[bytes]] = []

    def start(self, *command: str, log: Path | None = None) -> subprocess.Popen[bytes]:
        """Output goes to `log`, or else to our standard error."""
        with log.open("ab") if log else contextlib.nullcontext(2) as output:
            return self._spawn(command, output, output)

    def start_until_ready(self, *command: str) -> tuple[subprocess.Popen[bytes], str]:
        """Also gives the child's first line of output or, if it ends first, its last of errors."""
        with tempfile.TemporaryFile(dir=self.scratch) as errors:
            child = self._spawn(command, subprocess.PIPE, errors)
            assert child.stdout
            with child.stdout:
                said = child.stdout.readline()
            if not said:
                child.wait()
                errors.seek(0)
                said = errors.read()
        return child, said.decode(errors="replace").strip().rpartition("\n")[2]

    def _spawn(
        self, command: Sequence[str], output: int | IO[bytes], errors: int | IO[bytes]
    ) -> subprocess.Popen[bytes]:
        self.started = [child for child in self.started if child.poll() is None]
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            bufsize=0,
            env=child_environment(),
            process_group=self._group,
        )
        self.started.append(child)
        return child


@contextlib.contextmanager
def own_children() -> Iterator[Children]:
    scratch = tempfile.mkdtemp(prefix="rootward-")
    command = ["/bin/sh", "-c", _GUARD, "rootward-guard", scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as guard:
        children = Children(Path(scratch), guard.pid)
        try:
            yield children
        finally:
            for child in children.started:
                end(child)


def find_program(name: str) -> str | None:
    """Daemons and network tools are often not on an ordinary user's path."""
    others = ("/usr/sbin", "/sbin", "/usr/local/sbin", "/opt/homebrew/sbin")
    return shutil.which(name, path=os.pathsep.join((*os.get_exec_path(), *others)))


def end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    if child.stdin:
        child.stdin.close()


def how_it_ended(child: subprocess.Popen[bytes]) -> str:
    status = child.returncode
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def allow_files(connections: int, fix: str) -> None:
    """Raise the limit on open files, which children inherit."""
    needed = connections + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        return
    # Twice as many where allowed: a restarted agent's old connection may linger.
    for wanted in (2 * needed, needed):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return
    raise BadInput(
        f"one process needs {needed} open files, and the limit is {hard}; "
        f"raise it with `ulimit -n {needed}`, or {fix}"
    )
