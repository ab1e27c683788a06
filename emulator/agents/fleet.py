"""The worker processes and the private broker, kept in the state that the faults call for."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import msgpack

from basestation.planning.prepared import PreparedRun
from basestation.rounds.basestation import local_files
from basestation.scenario.faults import Fault
from emulator.broker import PrivateBroker
from emulator.children import Children, end, how_it_ended
from node_agent.errors import RootwardError
from node_agent.mqtt.broker import Broker

_DEADLY = ("kill", "restart", "restart-broker")
_WATCH_S = 0.05


def worker_count(prepared: PreparedRun) -> int:
    wanted = prepared.scenario.run.workers or min(max(os.cpu_count() or 2, 2), 8)
    return min(wanted, len(prepared.model.network) - 1)


class Fleet:
    """`faults` are those in force. Change them through `strike` and `lift`."""

    def __init__(
        self,
        prepared: PreparedRun,
        children: Children,
        private: PrivateBroker | None,
        broker: Broker,
        name: str,
        run_folder: Path,
    ) -> None:
        self.faults: list[Fault] = []
        self._prepared, self._children, self._private = prepared, children, private
        self._broker, self._name, self._run_folder = broker, name, run_folder
        count, agents = worker_count(prepared), prepared.model.network.ids[1:]
        self._hosted = {n + 1: agents[n::count] for n in range(count)}
        self._host_of = {node: n for n, nodes in self._hosted.items() for node in nodes}
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._unsent: dict[int, bytes] = {}
        self._broker_is_down = False

    def strike(self, fault: Fault) -> None:
        self.faults.append(fault)
        self._apply(fault)

    def lift(self, fault: Fault) -> None:
        self.faults.remove(fault)
        self._apply(fault)

    async def run(self) -> None:
        """Start what should be running, and end the run if something dies unbidden."""
        while True:
            for number in self._hosted:
                self._tend_worker(number)
            await self._tend_broker()
            await asyncio.sleep(_WATCH_S)

    def _on(self, node: str | None, worker: int | None) -> list[Fault]:
        return [fault for fault in self.faults if (fault.node, fault.worker) == (node, worker)]

    def _apply(self, fault: Fault) -> None:
        faults = self._on(fault.node, fault.worker)
        deadly = any(each.kind in _DEADLY for each in faults)
        if fault.node is not None:
            if self._host_of.get(fault.node) in self._workers:
                self._tell(self._host_of[fault.node], [fault.node, faults])
            return
        private = self._private
        process = self._workers.get(fault.worker) if fault.worker else private and private.process
        if process and deadly:
            end(process)
            self._workers.pop(fault.worker or 0, None)
            self._broker_is_down |= fault.worker is None
        elif process:
            process.send_signal(signal.SIGSTOP if faults else signal.SIGCONT)

    def _tend_worker(self, number: int) -> None:
        process = self._workers.get(number)
        if process and process.poll() is not None:
            self._handle_death(f"worker {number} (pid {process.pid})", process)
            process = None
        if process:
            self._flush(number)
        elif not self._on(None, number):
            self._start_worker(number)

    async def _tend_broker(self) -> None:
        private = self._private
        if private is None or private.process is None or self._on(None, None):
            return
        if not self._broker_is_down:
            if private.process.poll() is None:
                return
            self._handle_death(f"the broker (pid {private.process.pid})", private.process)
        self._broker_is_down = False
        await private.start(lambda: self._broker_is_down)

    def _handle_death(self, name: str, process: subprocess.Popen[bytes]) -> None:
        end(process)
        message = f"{name} {how_it_ended(process)}"
        if not self._prepared.scenario.run.respawn:
            raise RootwardError(f"{message}; with --respawn, a run restarts it and goes on")
        logging.getLogger("rootward").warning("%s; starting it again", message)

    def _start_worker(self, number: int) -> None:
        nodes, scratch = self._hosted[number], self._children.scratch
        command = sys.executable, "-P", "-m", "emulator.agents.worker", str(number)
        process = self._workers[number] = self._children.start(*command)
        assert process.stdin is not None
        os.set_blocking(process.stdin.fileno(), False)
        self._unsent[number] = b""
        config = {
            "broker": asdict(self._broker),
            "name": self._name,
            "workers": len(self._hosted),
            "reducer": self._prepared.own_reducer,
            "nodes": {
                n: local_files(self._prepared, n, scratch, self._run_folder)[:3] for n in nodes
            },
            "faults": {f.node: self._on(f.node, None) for f in self.faults if f.node is not None},
        }
        self._tell(number, config)

    def _tell(self, number: int, message: object) -> None:
        # A path need not be valid UTF-8.
        self._unsent[number] += msgpack.packb(message, default=str, unicode_errors="surrogatepass")
        self._flush(number)

    def _flush(self, number: int) -> None:
        """Never blocks: the worker may be starting, paused or dead."""
        pipe, unsent = self._workers[number].stdin, self._unsent[number]
        with contextlib.suppress(BrokenPipeError):
            if unsent and pipe:
                self._unsent[number] = unsent[pipe.write(unsent) or 0 :]
