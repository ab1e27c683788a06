"""A network namespace for each node, and the means to run programs in them."""

import ipaddress
import json
import os
import subprocess
import sys
from collections.abc import Iterable

from emulator.children import Children, find_program
from emulator.shaped.sockets import COUNTERS, ask_keeper
from node_agent.errors import BadInput, RootwardError

# Set aside for benchmarks by RFC 2544, so no real host has such an address.
_FIRST_ADDRESS = ipaddress.IPv4Address("198.18.0.1")
_PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nsenter": "util-linux", "mosquitto": "mosquitto"}
# Of the numbers in a line of /proc/net/dev.
_SENT_BYTES = 8


def address(node: int) -> str:
    return str(_FIRST_ADDRESS + node)


def check_host() -> None:
    if sys.platform != "linux":
        raise BadInput(
            "shaped links need Linux's network namespaces; use a Linux machine or --links sleeps"
        )
    if lacking := sorted({of for name, of in _PACKAGES.items() if not find_program(name)}):
        raise BadInput(f"shaped links need {' and '.join(lacking)}; install, or use --links sleeps")


class Namespaces:
    """Nodes go by their index, and `HUB` is a namespace besides. All end with `children`."""

    def __init__(self, children: Children, nodes: int) -> None:
        self.children = children
        self.keeper, said = children.start_until_ready(
            sys.executable, "-P", "-m", "emulator.shaped.keeper", str(children.scratch), str(nodes)
        )
        try:
            self._own_user, descriptors = json.loads(said)
        except ValueError:
            raise BadInput(
                f"shaped links need user and network namespaces, which this machine refuses "
                f"({said}); allow them as docs/emulation.md says, or run as root"
            ) from None
        self._descriptors: dict[int, int] = dict(descriptors)

    def path(self, node: int) -> str:
        """What `ip link set DEVICE netns` takes."""
        return f"/proc/{self.keeper.pid}/fd/{self._descriptors[node]}"

    def entering(self, node: int) -> list[str]:
        """Put before a command, this runs it in the node's namespace, as the same process."""
        user = [f"--user=/proc/{self.keeper.pid}/ns/user", "--preserve-credentials"]
        return [str(find_program("nsenter")), *user * self._own_user, f"--net={self.path(node)}"]

    def configure(self, node: int, program: str, lines: Iterable[str]) -> None:
        """Give `ip` or `tc` a batch of commands."""
        done = subprocess.run(
            [*self.entering(node), str(find_program(program)), "-batch", "-"],
            input="".join(f"{line}\n" for line in lines),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0]
            raise RootwardError(
                f"`{program}` could not set up the links ({said}); "
                "the kernel needs veth, sch_tbf and tcp_cubic"
            )

    def sent_bytes(self, node: int) -> dict[str, int]:
        """The kernel's count for each device but loopback."""
        with os.fdopen(ask_keeper(str(self.children.scratch), COUNTERS, node)) as table:
            rows = [line.split(":") for line in table.readlines()[2:]]
        sent = {name.strip(): int(numbers.split()[_SENT_BYTES]) for name, numbers in rows}
        del sent["lo"]
        return sent
