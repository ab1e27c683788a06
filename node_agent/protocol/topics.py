"""Where messages go. A topic ends with its sender, so a broker's ACL can vouch for that.

In a `hop/` topic, each address is cut to the first 8 letters of its SHA-256 in base64url.
"""

import base64
import functools
import hashlib
import re

from node_agent.errors import BadInput

# The addresses of the basestation and of `rootward samples`. No node's token can equal them.
BASE, SAMPLES = "base", "samples"


class Topics:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise BadInput(f"name cannot be {name!r}; use up to 64 letters, digits, - and _")
        self.name = name
        self.prefix = f"rootward/{name}"
        self.everyone = f"{self.prefix}/all/{BASE}"
        self.results = f"{self.prefix}/results"
        self.late = f"{self.prefix}/late"
        self.status = f"{self.prefix}/status"
        self.watch = f"{self.prefix}/watch"

    def to(self, recipient: str, sender: str) -> str:
        return f"{self.prefix}/to/{recipient}/{sender}"

    def hop(self, recipient: str, sender: str) -> str:
        """For a parent's own broker, which may also be the basestation's under another name."""
        return f"{self.prefix}/hop/{_short(recipient)}/{_short(sender)}"

    def filters(self, node: str) -> list[str]:
        return [self.everyone, self.to(node, "+")]

    def client_id(self, address: str) -> str:
        return f"{self.name}-{address}"


@functools.lru_cache(maxsize=2**14)
def _short(address: str) -> str:
    """Eight letters, which hold as many bits as the hash in an address. A wildcard stays one."""
    if address == "+":
        return address
    return base64.urlsafe_b64encode(hashlib.sha256(address.encode()).digest()[:6]).decode()


def sender_of(topic: str) -> str:
    return topic.rpartition("/")[2]
