"""What stands for a node's id, which is any text, where only safe characters may go."""

import functools
import hashlib
import re
import zlib


@functools.lru_cache(maxsize=2**14)
def token(node: str) -> str:
    """A name for topics, user names, files and units: readable, short and unique to the id."""
    readable = re.sub(r"[^a-z0-9]+", "_", node.lower())[:20]
    return f"n{readable}-{hashlib.blake2s(node.encode(), digest_size=6).hexdigest()}"


def node_key(node: str) -> int:
    """The node's part in its jitter draws, so that the order of a table changes none of them."""
    return zlib.crc32(node.encode())
