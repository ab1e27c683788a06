"""The memory of a process and of all its descendants, measured from outside.

Targets are for the sum of resident set sizes (RSS). That sum counts a shared library once for each
process, so it is an upper bound. The proportional set size (PSS) splits each shared page among
the processes that map it, including those outside the run, so it is a lower bound.
"""

import contextlib
import time
from typing import NamedTuple

import psutil

_SAMPLE_S = 0.01


class Megabytes(NamedTuple):
    """Only Linux reports `pss`; elsewhere it is 0."""

    rss: float
    pss: float


def _of_each(pid, read):
    sizes = []
    with contextlib.suppress(psutil.NoSuchProcess):
        head = psutil.Process(pid)
        for process in (head, *head.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                sizes.append(read(process))
    return sizes


def family_rss(pid):
    return sum(size.rss for size in _of_each(pid, psutil.Process.memory_info)) / 1e6


def family_megabytes(pid):
    sizes = _of_each(pid, psutil.Process.memory_full_info)
    pss = sum(getattr(size, "pss", 0) for size in sizes)
    return Megabytes(sum(size.rss for size in sizes) / 1e6, pss / 1e6)


def peak_megabytes(process):
    """The largest sums until the Popen ends. Sampling is too costly for a run that is timed."""
    samples = [family_megabytes(process.pid)]
    while process.poll() is None:
        time.sleep(_SAMPLE_S)
        samples.append(family_megabytes(process.pid))
    return Megabytes(*map(max, zip(*samples, strict=True)))
