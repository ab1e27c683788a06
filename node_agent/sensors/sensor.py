"""A user's live sensor, as the rest of Rootward sees it."""

import asyncio

from node_agent.errors import BadInput
from node_agent.model.config import RunConfig
from node_agent.model.work import WorkFailed
from node_agent.runtime import host, usercode
from node_agent.sensors.allowance import Allowance
from node_agent.sensors.batch import Batch
from node_agent.sensors.channels import Channels
from node_agent.sensors.supervisor import Code, Supervisor
from node_agent.sensors.workers import OnReply, ProcessWorker, ThreadWorker, Worker

# Workers that hang, and that could not be ended.
_MOST_STUCK = 8
# On a Pi Zero, a driver's libraries can take many seconds to import.
_IMPORT_PATIENCES = 12
_POLL_S = 0.01


def sensor_digest(reference: str) -> str:
    """Tells sensors apart: the digest of the file, and the function's name."""
    return f"{usercode.digest(reference)}:{usercode.split(reference)[1]}"


class Sensor:
    """Its methods are called one at a time, and may be cancelled without loss.

    With `own_process`, the user's code runs on the main thread of a child process. Without, it runs
    on a thread with its own copy of the module, which suits hundreds of nodes in one process.
    `node` is the argument that the user's function gets.
    """

    def __init__(self, node: str, reference: str, max_bytes: int, own_process: bool) -> None:
        self.node = node
        self._reference, self._max_bytes, self._own_process = reference, max_bytes, own_process
        self._supervisor: Supervisor | None = None
        self._channels: Channels | None = None
        self._importing = Allowance(_IMPORT_PATIENCES)
        self._workers: list[Worker] = []

    @property
    def is_stream(self) -> bool:
        return self._supervisor is not None and self._supervisor.samples is not None

    async def load(self, config: RunConfig) -> None:
        """Imports the code that `config.dataset` names, or any if that is empty.

        A stream is started. Raises WorkFailed. If the file is refused, what ran before runs on.
        """
        supervisor = self._supervisor
        if supervisor is None or config.dataset not in ("", supervisor.code.digest):
            code = self._code(config.dataset)
            await self.close()
            supervisor = self._supervisor = Supervisor(
                self.node, code, config, self._max_bytes, self._new_worker, self._importing
            )
        supervisor.config = config
        failure = await asyncio.shield(supervisor.loaded)
        if failure:
            await self.close()
            raise WorkFailed(failure)

    async def read(self, until: float) -> Batch:
        """Calls a plain sensor, and raises WorkFailed if that raises or takes over `patience`.

        Of a stream, it gives the samples from where the last batch ended until just before `until`,
        a time of `host.uptime` that is not in the future. No later batch has an earlier sample.
        If the stream has just gone silent, it first waits to see whether that is a stall.
        """
        supervisor = self._supervisor
        if supervisor is None or not supervisor.loaded.done():
            raise WorkFailed("its sensor has not been loaded")
        if supervisor.samples is None:
            return await supervisor.call(self.node)
        config, samples = supervisor.config, supervisor.samples
        if self._channels is None or self._channels.jobs != config.jobs:
            self._channels = Channels(config.jobs, self._max_bytes, self.node)
        while True:
            now = host.uptime()
            supervisor.fetch()
            if supervisor.is_frozen or not samples.may_be_stalling(until, now, config.patience):
                stretch = samples.take(until, now, config.patience)
                return self._channels.deal(stretch, config.patience)
            await asyncio.sleep(_POLL_S)

    async def freeze(self) -> None:
        """A stream yields nothing more, so one more `read` before `close` leaves no sample."""
        if self._supervisor and self.is_stream:
            await self._supervisor.freeze()

    async def close(self) -> None:
        """A stream's samples that have not been read are dropped."""
        supervisor, self._supervisor, self._channels = self._supervisor, None, None
        if supervisor:
            await supervisor.close()

    def _code(self, wanted: str) -> Code:
        file_digest, _, wanted_name = wanted.partition(":")
        try:
            name = usercode.split(self._reference)[1]
            if wanted and wanted_name != name:
                raise WorkFailed(
                    f"its sensor is {name!r}, but the scenario's is {wanted_name!r:.100}; "
                    "start its agent with the same --sensor"
                )
            content = usercode.read(self._reference, file_digest)
        except (BadInput, OSError) as error:
            raise WorkFailed(str(error)) from None
        return Code(self._reference, content, f"{usercode.digest_of(content)}:{name}")

    def _new_worker(self, on_reply: OnReply) -> Worker:
        self._workers = [worker for worker in self._workers if worker.is_alive]
        if len(self._workers) >= _MOST_STUCK:
            why = "in the kernel" if self._own_process else "on a thread, as in any emulation"
            raise WorkFailed(
                f"its sensor has hung {_MOST_STUCK} times and cannot be ended {why}, "
                "so it is not started again until one of those calls returns"
            )
        try:
            worker = ProcessWorker(on_reply) if self._own_process else ThreadWorker(on_reply)
        except (OSError, RuntimeError) as error:
            raise WorkFailed(f"its sensor could not be started: {error}") from None
        self._workers.append(worker)
        return worker
