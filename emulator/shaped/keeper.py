"""The process that holds a run's network namespaces, and opens sockets in them for others.

A process with threads, such as a notebook's, cannot enter a user namespace. It does not have to:
a socket stays in the network namespace in which it was made, whoever it is handed to.

The namespaces have no names and no mounts. The kernel removes them, with their devices, when the
last process and socket in them is gone.
"""

import contextlib
import ctypes
import json
import os
import socket
import sys
from pathlib import Path

from emulator.shaped.sockets import COUNTERS, HUB, keeper_address

_NEW_USER, _NEW_NET = 0x10000000, 0x40000000
# A new namespace may inherit the host's settings.
_SETTINGS = {
    "ipv4/ip_forward": 1,
    "ipv4/ip_default_ttl": 255,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
    # In a mesh, the way back need not be the way there.
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
}
_NO_IPV6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")


def _call(function: str, *arguments: int) -> None:
    """`os` has `unshare` and `setns` only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _gain_rights() -> bool:
    """Whether that took a user namespace. Root may do without one."""
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _NEW_USER)
    except OSError:
        if user:
            raise
        return False
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"0 {user} 1"),
        ("gid_map", f"0 {group} 1"),
    ):
        Path("/proc/self", name).write_text(text)
    return True


def _new_namespace() -> int:
    _call("unshare", _NEW_NET)
    for name, value in _SETTINGS.items():
        Path("/proc/sys/net", name).write_text(str(value))
    if _NO_IPV6.exists():
        _NO_IPV6.write_text("1")
    return os.open("/proc/self/ns/net", os.O_RDONLY)


def _answer(client: socket.socket, namespaces: dict[int, int]) -> None:
    what, node = client.recv(64).split()
    _call("setns", namespaces[int(node)], _NEW_NET)
    try:
        if what == COUNTERS:
            made = os.open("/proc/self/net/dev", os.O_RDONLY)
        else:
            made = socket.socket().detach()
    finally:
        _call("setns", namespaces[HUB], _NEW_NET)
    try:
        socket.send_fds(client, [what], [made])
    finally:
        os.close(made)


def main(scratch: str, nodes: int) -> None:
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with keeper_address(scratch) as address:
        server.bind(address)
    server.listen(socket.SOMAXCONN)
    try:
        own_user = _gain_rights()
        namespaces = {node: _new_namespace() for node in (*range(nodes), HUB)}
    except OSError as error:
        sys.exit(error.strerror)
    print(json.dumps([own_user, list(namespaces.items())]), flush=True)
    while True:
        # A client may be killed at any moment, or frozen.
        with contextlib.suppress(OSError, ValueError), server.accept()[0] as client:
            client.settimeout(1)
            _answer(client, namespaces)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
