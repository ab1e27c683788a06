"""The child process of `applying`: it reads a job, and prints a line for each outcome."""

from gevent import monkey

if __name__ == "__main__":
    monkey.patch_all()

import io
import json
import logging
import posixpath
import signal
import sys
from collections.abc import Iterator
from typing import Any

import msgpack
from pyinfra.api.command import FileUploadCommand, StringCommand
from pyinfra.api.config import Config
from pyinfra.api.connect import connect_all
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.inventory import Inventory
from pyinfra.api.operation import add_op, operation
from pyinfra.api.operations import run_ops
from pyinfra.api.state import BaseStateCallback, State
from pyinfra.connectors.base import BaseConnector
from pyinfra.connectors.util import CommandOutput, OutputLine

from deploy.hosts.hosts_file import Host
from deploy.hosts.ssh import PARALLEL, RUN_INPUT, Shell, last_words
from deploy.install.changes import Phase, Step


class OpenSsh(BaseConnector):
    """pyinfra's own connector reads only part of an SSH configuration, and trusts new host keys."""

    handles_execution = True
    complaint = ""

    @staticmethod
    def make_names_data(name: str) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
        yield name, {}, []

    def run_shell_command(
        self, command: StringCommand, *_: Any, **__: Any
    ) -> tuple[bool, CommandOutput]:
        script = f"umask 022\n{command.get_raw_value()}"
        succeeded, output = self._run(RUN_INPUT, script.encode())
        lines = output.decode(errors="replace").splitlines()
        return succeeded, CommandOutput([OutputLine("stdout", line) for line in lines])

    def put_file(self, filename_or_io: Any, remote_filename: str, *_: Any, **__: Any) -> bool:
        folder = posixpath.dirname(remote_filename)
        command = f"umask 022; install -d -m 700 {folder} && umask 077 && cat >{remote_filename}"
        return self._run(command, filename_or_io.getvalue())[0]

    def get_file(self, remote_filename: str, filename_or_io: Any, *_: Any, **__: Any) -> bool:
        succeeded, output = self._run(f"cat {remote_filename}", b"")
        filename_or_io.write(output)
        return succeeded

    def _run(self, command: str, data: bytes) -> tuple[bool, bytes]:
        done = self.host.data.shell.run(command, data)
        self.complaint = last_words(done.stderr)
        return done.returncode == 0, done.stdout


@operation(is_idempotent=False)
def perform(step: Step, upload_path: str) -> Any:
    if step.archive:
        yield FileUploadCommand(io.BytesIO(step.archive), upload_path)
    yield StringCommand(step.script)


class _Reporter(BaseStateCallback):
    @staticmethod
    def operation_host_success(state: State, host: Any, op_hash: str, *_: Any, **__: Any) -> None:
        _report(host, op_hash, None)

    @staticmethod
    def operation_host_error(state: State, host: Any, op_hash: str, *_: Any, **__: Any) -> None:
        _report(host, op_hash, host.connector.complaint)


def _report(host: Any, op_hash: str, error: str | None) -> None:
    about = host.data.abouts[host.op_hash_order.index(op_hash)]
    print(json.dumps([int(host.name), about, error]), flush=True)


def _run_phase(work: dict[str, tuple[Shell, list[Step]]], upload_path: str) -> set[str]:
    """Returns the hosts that failed."""
    hosts = [
        (name, {"shell": shell, "abouts": [step.about for step in steps]})
        for name, (shell, steps) in work.items()
    ]
    inventory = Inventory((hosts, {}))
    for host in inventory:
        host.connector_cls = OpenSsh
    state = State(inventory, Config(PARALLEL=PARALLEL), check_for_changes=False)
    state.add_callback_handler(_Reporter())
    connect_all(state)
    for host in inventory:
        for number, step in enumerate(work[host.name][1]):
            add_op(state, perform, step, upload_path, name=f"step {number}", host=host)
    try:
        run_ops(state)
    except PyinfraError:
        # It raises when no host is left, and each failure has been reported.
        if state.active_hosts:
            raise
    return {host.name for host in state.failed_hosts}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("pyinfra").disabled = True
    upload_path, jobs = msgpack.unpackb(sys.stdin.buffer.read(), use_list=False)
    failed: set[str] = set()
    for phase in Phase:
        work = {}
        for number, ((host, *connection), steps) in enumerate(jobs):
            due = [Step(*step) for step in steps if Step(*step).phase == phase]
            if due and str(number) not in failed:
                work[str(number)] = Shell(Host(*host), *connection), due
        failed |= _run_phase(work, upload_path) if work else set()


if __name__ == "__main__":
    main()
