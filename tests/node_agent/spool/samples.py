from node_agent.sensors.batch import Batch
from node_agent.spool.entries import entry_of
from node_agent.spool.spool import Spool

BOOT, SERIES = 99, 7


def opened(path, max_bytes=10**6, files=64, boot=BOOT):
    spool = Spool(path, max_bytes, files)
    assert spool.open(boot)
    return spool


def call(at, size=10):
    """An entry whose readings are the time at which it was taken."""
    return entry_of(Batch(at, at, [[at + 0.5] * size]), BOOT, SERIES, 0.0)
