"""The usual practice, as a rival: each node publishes its own summary to one broker at the root.

The nodes on the way only route IP. The clients are bare ones, with none of Rootward's protocol:
they all begin at the same instant, and a summary is one MQTT message that nobody acknowledges.
"""

from basestation.network.tree import Network
from basestation.planning.physical.standards import mqtt_bytes
from basestation.planning.physical.state import Tables

# The body begins with the number of its round.
_HEADER_BYTES = 5


def make_direct(layout: Tables, network: Network) -> None:
    """Change the rows of Rootward's own round. A node without readings sends nothing."""
    layout.world[0].bare = True
    for node, name in zip(layout.nodes, network.ids, strict=True):
        topic = f"readings/{name}".encode()
        node.data_bytes = mqtt_bytes(len(topic), _HEADER_BYTES)
    for first in range(0, len(layout.shares), len(network)):
        root, *others = layout.shares[first : first + len(network)]
        root.unfinished = sum(share.raw > 0 for share in others)
        root.handover_s = 0.0
        for node, share in zip(layout.nodes[1:], others, strict=True):
            share.unfinished, share.handover_s = 0, 0.0
            if not share.raw:
                share.finished = True
                node.open_jobs -= 1
