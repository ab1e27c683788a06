"""The TCP or TLS socket under an MQTT connection.

paho would connect in a thread that nothing can stop, make one `send` for each message, and keep
the reason for a failure to itself. It is given a `Stream` in place of its own socket.
"""

import asyncio
import contextlib
import os
import select
import socket
import ssl
import struct
import sys

from node_agent.mqtt.broker import Broker

# The kernel probes an idle connection this often. A host that has rebooted answers with a reset.
PROBE_S = 20
# A healthy connection can be silent for TCP's longest wait to retransmit, 120 s, and then for as
# long as the routers' queues are.
DEAD_S = 300
# The most that Linux accepts.
_MAX_IDLE_S = 32_767
_READ_AHEAD = 1 << 16

# tcpi_last_data_recv and tcpi_last_ack_recv of Linux's `struct tcp_info`, in milliseconds.
_LAST_HEARD = struct.Struct("52xII")
# Its tcpi_total_retrans, tcpi_min_rtt, tcpi_data_segs_out and tcpi_dsack_dups.
_COUNTS = struct.Struct("100xI44xI4xI56xI")

if sys.platform == "darwin":
    _IDLE_OPTION = socket.TCP_KEEPALIVE
else:
    _IDLE_OPTION = socket.TCP_KEEPIDLE


async def dial(broker: Broker, timeout: float) -> socket.socket:
    """A TCP connection to the first of the host's addresses that accepts one."""
    loop, failures = asyncio.get_running_loop(), list[OSError]()
    for family, kind, protocol, _, address in await loop.getaddrinfo(
        broker.host, broker.port, type=socket.SOCK_STREAM
    ):
        try:
            with contextlib.ExitStack() as unless_connected:
                sock = unless_connected.enter_context(broker.new_socket(family, kind, protocol))
                sock.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    sock.connect(address)
                await _ready(sock, timeout, to_write=True)
                if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    raise OSError(code, os.strerror(code))
                _set_options(sock)
                unless_connected.pop_all()
                return sock
        except OSError as error:
            failures.append(error)
    # An address that timed out may only be slow, so it decides whether to try for longer.
    raise max(failures, key=lambda error: isinstance(error, TimeoutError))


def _set_options(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_NODELAY, 1),
        (_IDLE_OPTION, PROBE_S),
        (socket.TCP_KEEPINTVL, PROBE_S),
        (socket.TCP_KEEPCNT, DEAD_S // PROBE_S),
    ):
        sock.setsockopt(socket.IPPROTO_TCP, option, value)


async def _ready(sock: socket.socket, timeout: float, *, to_write: bool) -> None:
    loop, ready, number = asyncio.get_running_loop(), asyncio.Event(), sock.fileno()
    (loop.add_writer if to_write else loop.add_reader)(number, ready.set)
    try:
        async with asyncio.timeout(timeout):
            await ready.wait()
    finally:
        (loop.remove_writer if to_write else loop.remove_reader)(number)


class Stream:
    """`send` only gathers bytes; `flush` hands them to the kernel together."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock, self._loop = sock, asyncio.get_running_loop()
        self._blocked = False
        # With no events asked for, it reports only errors and hang-ups.
        self._failures = select.poll()
        self._failures.register(sock, 0)
        self.unsent, self._unread = bytearray(), bytearray()
        self.error: OSError | None = None

    async def start_tls(self, context: ssl.SSLContext, host: str, timeout: float) -> None:
        """The timeout starts again whenever bytes arrive."""
        self._sock = sock = context.wrap_socket(
            self._sock, server_hostname=host, do_handshake_on_connect=False
        )
        while True:
            try:
                return sock.do_handshake()
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wanted:
                to_write = isinstance(wanted, ssl.SSLWantWriteError)
            await _ready(sock, timeout, to_write=to_write)

    def silence(self) -> float:
        """Seconds since the peer last sent or acknowledged anything. Only Linux tells."""
        if sys.platform != "linux" or self.fileno() < 0:
            return 0.0
        info = self._sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_HEARD.size)
        return float(min(_LAST_HEARD.unpack(info))) / 1000

    def tcp_counts(self) -> tuple[int, ...]:
        """The least round trip in microseconds, the segments of data sent, and those sent again.

        One that was only late, and so came twice, does not count as sent again. Only Linux tells,
        from version 4.19.
        """
        if sys.platform != "linux" or self.fileno() < 0:
            return ()
        info = self._sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _COUNTS.size)
        if len(info) < _COUNTS.size:
            return ()
        retransmitted, round_trip_us, segments, came_twice = _COUNTS.unpack(info)
        return round_trip_us, segments, max(0, retransmitted - came_twice)

    def probe_after(self, idle_s: float) -> None:
        if self.fileno() >= 0:
            self._sock.setsockopt(socket.IPPROTO_TCP, _IDLE_OPTION, min(round(idle_s), _MAX_IDLE_S))

    def send(self, buffer: bytes | bytearray) -> int:
        self.unsent += buffer
        return len(buffer)

    def flush(self) -> None:
        if self.fileno() < 0:
            return
        try:
            while self.unsent:
                del self.unsent[: self._sock.send(self.unsent)]
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            # The reader ends the connection, and may first find a TLS alert that says why.
            self.unsent.clear()
        if self.unsent and not self._blocked:
            self._loop.add_writer(self.fileno(), self.flush)
        elif self._blocked and not self.unsent:
            self._loop.remove_writer(self.fileno())
        self._blocked = bool(self.unsent)

    def recv(self, size: int) -> bytes:
        """Reads ahead when paho asks for a header, which it does a byte at a time.

        The rest of a body is read exactly, so that a flood cannot keep the event loop here.
        """
        if not self._unread:
            if size > 1:
                return self._receive(size)
            self._unread += self._receive(_READ_AHEAD)
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def _receive(self, size: int) -> bytes:
        try:
            return self._sock.recv(size)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            raise BlockingIOError from None
        except OSError as error:
            self.error = error
            raise

    def pending(self) -> int:
        """Bytes that were read ahead or decrypted, of which the event loop knows nothing."""
        decrypted = self._sock.pending() if isinstance(self._sock, ssl.SSLSocket) else 0
        return len(self._unread) + decrypted

    def broken(self) -> bool:
        """Whether nothing more can arrive, though some bytes may be left to read."""
        return bool(self._failures.poll(0))

    def fileno(self) -> int:
        return self._sock.fileno()

    def setblocking(self, flag: bool) -> None:
        self._sock.setblocking(flag)

    def close(self) -> None:
        if self.fileno() >= 0:
            self._loop.remove_reader(self.fileno())
            self._loop.remove_writer(self.fileno())
            # A forked child may hold the socket too.
            with contextlib.suppress(OSError):
                self._sock.shutdown(socket.SHUT_RDWR)
            self._sock.close()
        self.unsent.clear()
