"""Numbers for attempts and assignments: ever larger, and no two basestations' alike."""

_TAG_BITS = 30
_TAG = (1 << _TAG_BITS) - 1


class Numbering:
    """The high bits count, and the low bits are those of the basestation's random boot id.

    So whatever an earlier or a rival basestation left behind can never pass for ours.
    """

    def __init__(self, boot: int) -> None:
        self._count, self._tag = 0, boot & _TAG

    def next(self) -> int:
        self._count += 1
        return self._count << _TAG_BITS | self._tag

    def is_ours(self, number: int) -> bool:
        return number & _TAG == self._tag

    def overtake(self, number: int) -> None:
        self._count = max(self._count, number >> _TAG_BITS)
