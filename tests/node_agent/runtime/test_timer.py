import asyncio
import time

from node_agent.runtime.event_loop import run
from node_agent.runtime.timer import Timer


def test_a_timer_never_fires_early():
    async def lateness():
        fired, late = asyncio.Queue(), []
        timer = Timer(lambda: fired.put_nowait(time.monotonic()))
        for n in range(60):
            timer.set(deadline := time.monotonic() + n * 7e-5)
            late.append(await fired.get() - deadline)
        return late

    assert min(run(lateness())) >= 0
