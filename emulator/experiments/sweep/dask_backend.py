"""Measures points on a Dask cluster that the user names."""

import logging
import shlex
import socket
import sys
from collections.abc import Sequence
from typing import Any

from emulator.experiments.points import Point, PointResult, measure
from emulator.experiments.pool import Measured
from node_agent.errors import BadInput, RootwardError
from node_agent.runtime.usercode import describe

_CONNECT_S = 10


def measure_on(address: str, points: Sequence[Point]) -> Measured:
    """Each point's index and result, as they come. Close it to cancel the rest."""
    dask = _distributed()
    with _connect(address) as client:
        if not client.nthreads():
            logging.getLogger("rootward").warning(f"{address} has no workers yet; waiting for one")
        futures = client.map(_measure, [list(point) for point in points], pure=False)
        index = {future.key: n for n, future in enumerate(futures)}
        for future in dask.as_completed(futures, loop=client.loop):
            try:
                result = PointResult(*future.result())
            except Exception as error:
                raise RootwardError(
                    f"{address}: {describe(error)}; check that the cluster is up, and that its "
                    "scheduler and workers have this version of Rootward"
                ) from error
            yield index[future.key], result


def _measure(fields: list[Any]) -> tuple[Any, ...]:
    point = Point(*fields)
    if point.runs is None:
        return tuple(measure(point))
    # Two emulations on one host would slow each other.
    with _distributed().Lock(f"rootward emulation on {socket.gethostname()}"):
        return tuple(measure(point))


def _connect(address: str) -> Any:
    # Given an empty address, Dask would start a cluster of its own.
    if not address.strip():
        raise BadInput("--dask is empty; give the scheduler's address, as tcp://host:8786")
    dask = _distributed()
    try:
        # A client that fails on the address itself hangs when it is closed.
        dask.comm.resolve_address(address)
        return dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise BadInput(f"--dask {address}: {error}; write it as tcp://host:8786") from None
    except (OSError, RuntimeError) as error:
        raise RootwardError(
            f"--dask {address}: {describe(error)}; check that `dask scheduler` runs there"
        ) from None


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        install = f"{shlex.quote(sys.executable)} -m pip install 'dask[distributed]'"
        raise BadInput(f"--dask needs Dask; install it with {install}") from None
    return distributed
