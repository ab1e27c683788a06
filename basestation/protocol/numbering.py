"""Numbers for attempts and assignments: ever larger, and no two basestations' alike.

A new basestation continues from the largest number that an agent has seen. The low 30 bits come
from its boot id.
"""

from node_agent.protocol.booking import NUMBER_STEP

_TAG = NUMBER_STEP - 1


class Numbering:
    """The high bits count, and the low bits are those of the basestation's random boot id.

    So whatever an earlier or a rival basestation left behind can never pass for ours.
    """

    def __init__(self, boot: int) -> None:
        self._count, self._tag = 0, boot & _TAG

    def next(self, reserved: int = 0) -> int:
        """So many numbers after this one are `reserved`, and never given out."""
        number = (self._count + 1) * NUMBER_STEP + self._tag
        self._count += 1 + reserved
        return number

    def is_ours(self, number: int) -> bool:
        return number & _TAG == self._tag

    def overtake(self, number: int) -> None:
        self._count = max(self._count, number // NUMBER_STEP)
