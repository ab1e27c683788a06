"""The faults, and the storms in which they overlap.

A fault holds the parts of the hosts that it changes, and any fault on other parts may strike
meanwhile. So an agent can be killed while its disk is full, its link is cut and its clock is wrong.
"""

import asyncio
import contextlib
import os

from benchmarks.soak_ledger.history import Fault, Interval
from benchmarks.soak_ledger.hosts import Host
from benchmarks.soak_ledger.sensor import true_time

_POWER, _LINK, _DISK, _DRIVER, _WALL = _PARTS = "power", "link", "disk", "driver", "wall"
_CHOICES = {
    "has_all": (True, False),
    "shape": ("balanced", "chain", "star"),
    "scheduler": ("all", "root-only"),
    "reducer": ("Collect", "CollectBackwards"),
}
_BLOCK = 512
_DECADES_S = 50 * 365 * 86400


class _Busy(Exception):
    """The fault cannot strike now."""


class Storms:
    def __init__(self, site, rng):
        self._site, self._history, self._rng = site, site.history, rng
        self._agents = [host for host in site.hosts.values() if host is not site.base]
        self._held = set()
        self._tasks = None

    async def storm(self, weights, faults, pause_s):
        """So many faults, about that far apart, and then calm until the site has caught up."""
        goal = len(self._history.faults) + faults
        async with asyncio.TaskGroup() as self._tasks:
            if Storms.clock_step in weights and self._rng.random() < 0.5:
                await self._step_among_good_clocks()
            while len(self._history.faults) < goal:
                struck = len(self._history.faults)
                [fault] = self._rng.choices(list(weights), weights.values())
                self._tasks.create_task(self._try(fault))
                await asyncio.sleep(0.01)
                if len(self._history.faults) > struck:
                    await asyncio.sleep(self._rng.uniform(0, 2 * pause_s))
        for host in self._site.hosts.values():
            host.set_wall(0)
        await self.calm()

    async def calm(self):
        calm = Interval(true_time())
        await self._site.caught_up()
        calm.until = true_time()
        self._history.calms.append(calm)
        self._history.judged.until = calm.since

    # Programs.

    async def kill(self, host):
        with self._holding([host], _POWER):
            self._note("kill", host)
            self._history.kills.append((host.node, await host.kill(with_children=False)))
            await self._a_while()
            host.start()

    async def orderly_stop(self, host):
        with self._holding([host], _POWER):
            self._note("orderly stop", host)
            await host.stop()
            await self._a_while()
            host.start()

    async def changed_period(self, _):
        site = self._site
        with self._holding([site.base], _POWER):
            site.period = self._rng.choice([p for p in site.design.periods if p != site.period])
            self._note("changed period", site.base, site.period)
            _, before = self._history.periods[-1]
            self._history.periods.append((site.period, Interval(true_time() - 2)))
            await site.base.stop()
            site.base.start()
            await site.next_rounds(1)
            before.until = true_time()

    async def changed_scenario(self, _):
        """Any other fault may strike before the change has begun."""
        site = self._site
        with self._holding([site.base], _POWER):
            for key in self._rng.sample(list(_CHOICES), self._rng.randint(1, 2)):
                others = [each for each in _CHOICES[key] if each != getattr(site.scenario, key)]
                site.scenario = site.scenario._replace(**{key: self._rng.choice(others)})
            self._note("changed scenario", site.base, site.scenario)
            await site.base.stop()
            await self._a_while()
            site.base.start()
            await self._a_while()

    async def hung_driver(self, host):
        with self._holding([host], _DRIVER):
            seconds = self._rng.choice([0.5, 1.5, 2.5, 3600])
            order = self._site.folder / f"hang-{host.node}"
            order.write_text(str(seconds))
            await asyncio.sleep(1.2 * self._site.period)
            try:
                order.unlink()
            except FileNotFoundError:
                self._note("hung driver", host, seconds)
                await asyncio.sleep(min(seconds, 3))

    async def suspend(self, host):
        with self._holding([host], _POWER):
            if host.process.poll() is None:
                seconds = self._seconds()
                self._note("suspend", host, seconds)
                await host.suspend(seconds)

    # The network.

    async def partition(self, host):
        with self._holding([host], _LINK), self._obstructing(host):
            self._note("partition", host)
            host.link.cut()
            await asyncio.sleep(1.5 * self._seconds())
            host.link.mend()

    async def broker_kill(self, _):
        with self._holding([self._site.base], _POWER), self._obstructing(self._site.base):
            self._note("broker killed", self._site.base)
            self._kill_broker()
            await self._a_while()
            await self._site.broker.start()

    # Disks.

    async def zeroed_block(self, host):
        """Under a program that runs."""
        with self._holding([host], _DISK):
            paths = self._spool_files(host)
            if host is self._site.base and self._rng.random() < 0.6:
                paths = [self._site.run / "backlog.sqlite"]
            path = self._rng.choice(paths)
            with contextlib.suppress(FileNotFoundError):
                self._note("zeroed block", host, f"{path.name} {self._zero(path)}")

    async def full_disk(self, host):
        with self._holding([host], _DISK), self._obstructing(host):
            self._note("full disk", host)
            host.fill_disk()
            await asyncio.sleep(1.5 * self._seconds())
            host.make_room()

    async def read_only_disk(self, host):
        """The basestation keeps its backlog open, so this strikes it only between runs."""
        with self._holding([host], _DISK), self._obstructing(host):
            since = true_time()
            if await host.remount("ro"):
                self._note("read-only disk", host)
                await asyncio.sleep(1.5 * self._seconds())
                if not await host.remount("rw"):
                    raise OSError(f"{host.disk} could not be made writable")
                self._history.read_only.append((host.node, Interval(since, true_time())))

    # Power.

    async def reboot(self, host):
        with self._holding([host], _POWER, _WALL):
            await self._boot_anew("reboot", host, Host.stop)

    async def power_cut(self, host):
        with self._holding([host], _POWER, _WALL):
            await self._boot_anew("power cut", host, self._cut_power)

    async def torn_files(self, host):
        async def cut_and_tear(host):
            await self._cut_power(host)
            self._tear(host)

        with self._holding([host], _POWER, _WALL, _DISK):
            await self._boot_anew("power cut that tears files", host, cut_and_tear)

    async def blackout(self, _):
        """Of the whole site. Without a battery, each clock wakes where it stopped, or long ago."""
        site, hosts = self._site, list(self._site.hosts.values())
        has_battery = self._rng.random() < 0.4
        await self._wait_to_hold(hosts, _POWER, _WALL)
        with contextlib.ExitStack() as stack:
            stack.callback(self._held.difference_update, _keys(hosts, [_POWER, _WALL]))
            self._note("power cut of the whole site", site.base, f"{has_battery=}")
            if not has_battery:
                stack.enter_context(self._doubting())
            cut_at = true_time()
            await asyncio.gather(*map(self._cut_power, hosts))
            await self._a_while()
            for host in self._rng.sample(hosts, len(hosts)):
                await asyncio.sleep(self._rng.uniform(0, 0.5))
                error = self._rng.choice([cut_at - true_time(), self._wrong_past()])
                await self._boot(host, 0 if has_battery else error)
            await site.next_rounds(2)
            for host in self._rng.sample(hosts, len(hosts)):
                await asyncio.sleep(self._rng.uniform(0, 0.3))
                host.set_wall(0)
            await site.next_rounds(2)

    # Wall clocks.

    async def clock_step(self, host):
        """In a storm, too few agents may be there to tell a basestation's wrong step from NTP's."""
        if host is not self._site.base:
            with self._holding([host], _WALL):
                host.set_wall(self._rng.choice([-1, 1]) * self._rng.uniform(2, 4000))
                self._note("clock step", host, host.wall_error)
                await self._a_while()
                host.set_wall(0)
            return
        with self._holding([host], _WALL), self._doubting():
            error = self._rng.choice([self._rng.uniform(2, 4), self._wrong_past()])
            host.set_wall(error)
            self._note("clock step", host, error)
            await self._site.next_rounds(2)
            host.set_wall(0)
            await self._site.next_rounds(2)
            # Dates that were ahead wait for the clock.
            await asyncio.sleep(max(0, error))

    async def _step_among_good_clocks(self):
        """All agents are there, and their clocks are right, so the time is not in doubt.

        The step back comes first: after a guess, the first step forwards is taken for NTP's.
        """
        base = self._site.base
        for error in self._wrong_past(), -self._wrong_past():
            base.set_wall(error)
            self._note("clock step", base, error)
            await self._site.next_rounds(2)
        base.set_wall(0)
        await self._site.next_rounds(2)

    # What the faults share.

    async def _try(self, fault):
        with contextlib.suppress(_Busy):
            await fault(self, self._rng.choice(list(self._site.hosts.values())))

    async def _boot_anew(self, kind, host, go_down):
        """The basestation wakes with a wrong clock only while an agent is sure to keep the time."""
        is_base = host is self._site.base
        witnesses = self._witnesses()[:1] if is_base else []
        error = self._rng.choice([0, self._wrong_past(), self._wrong_past()])
        if is_base and not witnesses:
            error = 0
        with self._holding(witnesses, *_PARTS):
            self._note(kind, host, f"wakes off by {error:.0f} s")
            await go_down(host)
            await self._a_while()
            await self._boot(host, error)
            if witnesses:
                await self._site.next_rounds(1)
        self._tasks.create_task(self._set_right_later(host))

    def _witnesses(self):
        free = [host for host in self._agents if not self._held & _keys([host], _PARTS)]
        return [host for host in free if self._site.keeps_the_time(host.node)]

    async def _cut_power(self, host):
        self._history.kills.append((host.node, await host.kill(with_children=True)))

    def _kill_broker(self):
        self._site.broker.process.kill()
        self._site.broker.process.wait()

    async def _boot(self, host, wall_error):
        """The broker is on the basestation's host."""
        if host is self._site.base:
            self._kill_broker()
            await self._site.broker.start()
        host.boot(wall_error)
        host.start()

    async def _set_right_later(self, host):
        """As by NTP, unless another fault has the clock by then."""
        await self._a_while()
        if (host.node, _WALL) not in self._held:
            host.set_wall(0)

    def _spool_files(self, host):
        folder = self._site.run / "spool" if host is self._site.base else host.disk
        return sorted(folder.glob("*.spool*"))

    def _tear(self, host):
        """Each of a few files loses its end, has zeros in place of it, or has a block of zeros."""
        paths = self._rng.sample(self._spool_files(host), self._rng.randint(1, 2))
        if host is self._site.base:
            state = "backlog.sqlite", "run.json", "run-copy.json"
            paths += (self._site.run / name for name in self._rng.sample(state, 2))
        for path in paths:
            size = path.stat().st_size
            kept = max(0, size - self._rng.randint(1, 8 * _BLOCK))
            how = self._rng.choice(["cut", "cut and filled", "zeroed"])
            if how == "zeroed":
                self._zero(path)
            else:
                os.truncate(path, kept)
                os.truncate(path, kept if how == "cut" else size)
            self._amend(host, f"{path.name} {how}")

    def _zero(self, path):
        """A block near the end, which is what may still be owed. Returns its offset."""
        with path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            reach = size if path.suffix == ".sqlite" else min(size, 12 * _BLOCK)
            start = (size - self._rng.randint(min(1, size), reach)) // _BLOCK * _BLOCK
            file.seek(start)
            file.write(bytes(min(self._rng.choice([_BLOCK, 8 * _BLOCK]), size - start)))
        return start

    def _note(self, kind, host, detail=""):
        self._history.faults.append(Fault(true_time(), kind, host.node, str(detail)))

    def _amend(self, host, detail):
        faults = self._history.faults
        index = max(index for index, fault in enumerate(faults) if fault.node == host.node)
        faults[index] = faults[index]._replace(detail=f"{faults[index].detail}; {detail}")

    def _seconds(self):
        return self._rng.choice([0.1, 0.5, 1, 2, 3, 4]) * self._rng.uniform(0.8, 1.2)

    async def _a_while(self):
        await asyncio.sleep(self._seconds())

    def _wrong_past(self):
        return -self._rng.uniform(0.01, 1) * self._rng.choice([3600, 3600, _DECADES_S])

    @contextlib.contextmanager
    def _holding(self, hosts, *parts):
        keys = _keys(hosts, parts)
        if keys & self._held:
            raise _Busy
        self._held |= keys
        try:
            yield
        finally:
            self._held -= keys

    async def _wait_to_hold(self, hosts, *parts):
        """Takes each part as it comes free. The basestation's comes first, and must be free."""
        keys = _keys(hosts, parts)
        if self._held & _keys([self._site.base], parts):
            raise _Busy
        while keys:
            free = keys - self._held
            self._held |= free
            keys -= free
            await asyncio.sleep(0.05)

    @contextlib.contextmanager
    def _obstructing(self, host):
        obstacle = Interval(true_time())
        if host is self._site.base:
            self._site.obstacles.append(obstacle)
        yield
        obstacle.until = true_time()

    @contextlib.contextmanager
    def _doubting(self):
        """From the last live record on, since a slot's date is open until one follows it."""
        doubt = Interval(self._history.live[-1].at)
        self._history.doubts.append(doubt)
        yield
        doubt.until = true_time()


def _keys(hosts, parts):
    return {(host.node, part) for host in hosts for part in parts}


# How often each is tried. Those that take a host strike a random one.
EVERY_FAULT = {
    Storms.kill: 10,
    Storms.orderly_stop: 6,
    Storms.changed_period: 4,
    Storms.changed_scenario: 8,
    Storms.hung_driver: 9,
    Storms.suspend: 10,
    Storms.partition: 12,
    Storms.broker_kill: 1,
    Storms.zeroed_block: 10,
    Storms.full_disk: 8,
    Storms.read_only_disk: 7,
    Storms.reboot: 4,
    Storms.power_cut: 6,
    Storms.torn_files: 12,
    Storms.blackout: 2,
    Storms.clock_step: 7,
}
KILLS = {Storms.kill: 1, Storms.power_cut: 1}
