"""An imitated host: its program, boot id, clocks, disk and link. It needs root."""

import asyncio
import contextlib
import mmap
import shutil
import subprocess
import time
import uuid

import psutil

from benchmarks.soak_ledger.history import Start
from benchmarks.soak_ledger.sensor import true_time

# Linux's ids. libuv may read the coarse monotonic clock.
_WALL, _MONOTONIC, _UPTIME = [0], [1, 6], [7]
_CLOCKS = 8
_WITH_BOOT_ID = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec env "$@"'
_DISK_BYTES = 16 * 2**20


class Link:
    """A way to the broker on loopback that can be cut."""

    def __init__(self, broker):
        self._broker, self._writers, self._is_cut = broker, set(), False

    async def open(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"mqtt://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def cut(self):
        self._is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._is_cut = False

    async def _connect(self, near_reader, near):
        with contextlib.closing(near), contextlib.suppress(OSError, asyncio.CancelledError):
            address = self._broker.address
            far_reader, far = await asyncio.open_connection(address.host, address.port)
            with contextlib.closing(far):
                if not self._is_cut:
                    await asyncio.gather(
                        self._carry(near_reader, far), self._carry(far_reader, near)
                    )

    async def _carry(self, reader, writer):
        self._writers.add(writer)
        with contextlib.suppress(OSError):
            while not writer.is_closing():
                data = await reader.read(1 << 16)
                if not data or writer.is_closing():
                    break
                writer.write(data)
        self._writers.remove(writer)
        writer.close()


class Host:
    """`preload` is the compiled clocks.c. `command` gives the program's arguments."""

    def __init__(self, node, folder, link, preload, command):
        self.node, self.link, self.disk = node, link, folder / f"disk-{node}"
        self.process, self.starts = None, []
        self._folder, self._preload, self._command = folder, preload, command
        self._boot_id, self._clocks = folder / f"boot-{node}", folder / f"clocks-{node}"
        # Stands for a folder under /run, which a reboot empties.
        self._memory = folder / f"memory-{node}"
        self._clocks.write_bytes(bytes(8 * _CLOCKS))
        with self._clocks.open("r+b") as file:
            self._offsets = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        # A program's namespace keeps a copy of a mount's flags, so only this one is remounted.
        self._card = folder / f"card-{node}"
        tmpfs = "--types=tmpfs", f"--options=size={_DISK_BYTES}", "none"
        subprocess.run(["mount", "--mkdir", *tmpfs, self._card], check=True)
        subprocess.run(["mount", "--mkdir", "--bind", self._card, self.disk], check=True)
        self.boot(wall_error=0)

    def boot(self, wall_error):
        self.booted_at = true_time()
        self._boot_id.write_text(f"{uuid.uuid4()}\n")
        shutil.rmtree(self._memory, ignore_errors=True)
        self._memory.mkdir()
        self._set(_MONOTONIC, 20 - time.monotonic())
        self._set(_UPTIME, 20 - time.clock_gettime(time.CLOCK_BOOTTIME))
        self.set_wall(wall_error)

    def set_wall(self, error):
        self.wall_error = error
        self._set(_WALL, true_time() - time.time() + error)

    def start(self):
        self.starts.append(Start(true_time(), self.booted_at))
        private = "unshare", "--mount", "sh", "-c", _WITH_BOOT_ID, self._boot_id
        variables = f"LD_PRELOAD={self._preload}", f"HOST_CLOCKS={self._clocks}"
        variables += (f"RUNTIME_DIRECTORY={self._memory}",)
        with (self._folder / f"said-{self.node}").open("a") as said:
            print(f"-- started at {true_time():.3f}", file=said, flush=True)
            self.process = subprocess.Popen(
                [*private, *variables, *self._command(self)],
                cwd=self._folder,
                stdout=subprocess.DEVNULL,
                stderr=said,
            )

    async def kill(self, with_children):
        """Returns the true time of the kill."""
        family = self._freeze()
        killed_at = true_time()
        process, self.process = self.process, None
        for each in family[1:]:
            with contextlib.suppress(psutil.Error):
                each.kill() if with_children else each.resume()
        process.kill()
        await asyncio.to_thread(process.wait)
        return killed_at

    async def stop(self):
        process, self.process = self.process, None
        process.terminate()
        await asyncio.to_thread(process.wait, 60)

    async def suspend(self, seconds):
        """As on Linux, only the monotonic clock stands still."""
        family = self._freeze()
        await asyncio.sleep(seconds)
        for clock in _MONOTONIC:
            self._offsets[clock] -= int(seconds * 1e9)
        for each in family:
            with contextlib.suppress(psutil.Error):
                each.resume()

    def fill_disk(self):
        with (self.disk / "filler").open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(2**20))

    def make_room(self):
        (self.disk / "filler").unlink()

    async def remount(self, mode):
        """False if a file is open for writing."""
        command = "mount", "-o", f"remount,{mode}", self._card
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
        return done.returncode == 0

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.disk, self._card], check=True)

    def _set(self, clocks, offset_s):
        for clock in clocks:
            self._offsets[clock] = int(offset_s * 1e9)

    def _freeze(self):
        family = []
        with contextlib.suppress(psutil.Error):
            family.append(psutil.Process(self.process.pid))
            family[0].suspend()
            family += family[0].children(recursive=True)
        for each in family[1:]:
            with contextlib.suppress(psutil.Error):
                each.suspend()
        return family
