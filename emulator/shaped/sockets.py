"""Asks the keeper of the namespaces for a socket in one of them."""

import contextlib
import errno
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass

from node_agent.mqtt.broker import Broker

# Nodes are numbered from 0. This is one more namespace, for whatever joins them.
HUB = -1
SOCKET, COUNTERS = b"socket", b"counters"


@contextlib.contextmanager
def keeper_address(scratch: str) -> Iterator[str]:
    """The folder's own path may be longer than a socket's address can be."""
    folder = os.open(scratch, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/keeper"
    finally:
        os.close(folder)


def ask_keeper(scratch: str, what: bytes, node: int) -> int:
    """A file descriptor, which the caller closes."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as keeper:
        with keeper_address(scratch) as address:
            keeper.connect(address)
        keeper.send(b"%s %d" % (what, node))
        given = socket.recv_fds(keeper, 64, 1)[1]
    if not given:
        raise OSError(errno.ENETDOWN, "the node's network namespace is gone")
    os.set_inheritable(given[0], False)
    return given[0]


@dataclass(frozen=True)
class BrokerFromNode(Broker):
    """A broker as `node` reaches it. So are the brokers that `at` gives."""

    scratch: str = ""
    node: int = 0

    def new_socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        return socket.socket(fileno=ask_keeper(self.scratch, SOCKET, self.node))
