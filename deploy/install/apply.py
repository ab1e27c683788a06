"""Has pyinfra carry steps out. It patches the standard library, so it gets a process to itself."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import astuple

import msgpack

from deploy.hosts.layout import Layout
from deploy.hosts.ssh import Shell
from deploy.install.changes import Step, upload_path
from node_agent.errors import RootwardError
from node_agent.reducers.executor import child_environment

# Hears of each change, with its host's name.
OnChange = Callable[[str, str], None]


def apply(layout: Layout, work: Mapping[Shell, list[Step]], on_change: OnChange) -> dict[str, str]:
    """A host that fails is left, and the others go on. Returns what went wrong, by host."""
    shells = [shell for shell, steps in work.items() if steps]
    if not shells:
        return {}
    job = upload_path(layout), [(astuple(shell), work[shell]) for shell in shells]
    failures, pipe = {}, subprocess.PIPE
    command = [sys.executable, "-P", "-m", "deploy.install.pyinfra_run"]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=child_environment()) as child:
        assert child.stdin and child.stdout
        try:
            # Keys go through this pipe, and so touch no disk and no command line on the way.
            with child.stdin:
                child.stdin.write(msgpack.packb(job))
            for line in child.stdout:
                number, about, error = json.loads(line)
                if error is None:
                    on_change(shells[number].host.name, about)
                else:
                    failures[shells[number].host.name] = f"could not {about}: {error}"
            if child.wait():
                raise RootwardError("pyinfra broke off, as it says above; run this again")
        finally:
            child.kill()
    return failures
