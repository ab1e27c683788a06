"""The worker processes and the private brokers, kept in the state that the faults call for."""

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
from basestation.scenario.job_list import own_reducers
from emulator.broker import PrivateBroker
from emulator.children import Children, end, how_it_ended
from emulator.shaped.testbed import Testbed
from node_agent.errors import RootwardError
from node_agent.mqtt.broker import Broker

_WATCH_S = 0.05


def worker_count(prepared: PreparedRun) -> int:
    wanted = prepared.scenario.run.workers or min(max(os.cpu_count() or 2, 2), 8)
    return min(wanted, len(prepared.model.network) - 1)


def _suffer(process: subprocess.Popen[bytes], faults: list[Fault]) -> bool:
    """Put a process under exactly these faults. True if they end it."""
    if any(each.kills for each in faults):
        end(process)
        return True
    process.send_signal(signal.SIGSTOP if faults else signal.SIGCONT)
    return False


class Fleet:
    """`faults` are those in force. Change them through `strike` and `lift`.

    `private` has the brokers by their nodes' indices.
    """

    def __init__(
        self,
        prepared: PreparedRun,
        children: Children,
        private: dict[int, PrivateBroker],
        broker: Broker,
        name: str,
        run_folder: Path,
        testbed: Testbed | None,
    ) -> None:
        self.faults: list[Fault] = []
        self._replayed: dict[str, Fault] = {}
        self._prepared, self._children, self._private = prepared, children, private
        self._broker, self._name, self._run_folder = broker, name, run_folder
        count, agents = worker_count(prepared), prepared.model.network.ids[1:]
        self._hosted = {n + 1: agents[n::count] for n in range(count)}
        self._host_of = {node: n for n, nodes in self._hosted.items() for node in nodes}
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._unsent: dict[int, bytes] = {}
        self._testbed, self._struck_down = testbed, set[PrivateBroker]()

    def strike(self, fault: Fault) -> None:
        self.faults.append(fault)
        self._apply(fault)

    def lift(self, fault: Fault) -> None:
        self.faults.remove(fault)
        self._apply(fault)

    def replay(self, by_node: dict[str, Fault]) -> None:
        """Put the agents under these, beside `faults` and in place of those last given."""
        before, self._replayed = self._replayed, by_node
        for node, worker in self._host_of.items():
            if before.get(node) != by_node.get(node) and worker in self._workers:
                self._tell(worker, [node, self._on_agent(node)])

    async def run(self) -> None:
        """Start what should be running, and end the run if something dies unbidden."""
        while True:
            for number in self._hosted:
                self._tend_worker(number)
            for private in dict.fromkeys(self._private.values()):
                await self._tend_broker(private)
            if self._testbed:
                self._testbed.check()
            await asyncio.sleep(_WATCH_S)

    def _on(self, node: str | None, worker: int | None) -> list[Fault]:
        return [f for f in self.faults if (f.node, f.worker, f.on_broker) == (node, worker, False)]

    def _on_agent(self, node: str) -> list[Fault]:
        """A shaped link is cut outside the agent, whose messages then wait in TCP."""
        own = [f for f in self._on(node, None) if f.kind != "cut" or not self._testbed]
        return [*own, self._replayed[node]] if node in self._replayed else own

    def _on_broker(self, private: PrivateBroker) -> list[Fault]:
        return [f for f in self.faults if self._broker_of(f) is private]

    def _broker_of(self, fault: Fault) -> PrivateBroker | None:
        """The one that the fault strikes. A shared one is on no node's own host."""
        node = self._prepared.model.network.index[fault.node] if fault.node else 0
        private = self._private.get(node)
        if fault.kind == "power-off":
            is_own = sum(each is private for each in self._private.values()) == 1
            return private if is_own else None
        return private if fault.on_broker else None

    def _apply(self, fault: Fault) -> None:
        # The links come first, so that nobody hears a host's connections close as it loses power.
        if self._testbed:
            self._testbed.suffer(self.faults)
        private = self._broker_of(fault)
        if private and private.process and _suffer(private.process, self._on_broker(private)):
            self._struck_down.add(private)
        if fault.worker:
            process = self._workers.get(fault.worker)
            if process and _suffer(process, self._on(None, fault.worker)):
                del self._workers[fault.worker]
        elif fault.node and not fault.on_broker and self._host_of.get(fault.node) in self._workers:
            self._tell(self._host_of[fault.node], [fault.node, self._on_agent(fault.node)])

    def _tend_worker(self, number: int) -> None:
        process = self._workers.get(number)
        if process and process.poll() is not None:
            self._handle_death(f"worker {number} (pid {process.pid})", process)
            process = None
        if process:
            self._flush(number)
        elif not self._on(None, number):
            self._start_worker(number)

    async def _tend_broker(self, private: PrivateBroker) -> None:
        if private.process is None or self._on_broker(private):
            return
        if private not in self._struck_down:
            if private.process.poll() is None:
                return
            self._handle_death(f"the broker (pid {private.process.pid})", private.process)
        self._struck_down.discard(private)
        await private.start(lambda: private in self._struck_down)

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
            "reducers": own_reducers(self._prepared.scenario),
            "scheduler": self._prepared.scheduler_file,
            "nodes": {
                n: local_files(self._prepared, n, scratch, self._run_folder)[:3] for n in nodes
            },
            "faults": {n: faults for n in nodes if (faults := self._on_agent(n))},
        }
        if testbed := self._testbed:
            index = self._prepared.model.network.index
            config["shaped"] = {n: (index[n], testbed.slowdown(index[n])) for n in nodes}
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
