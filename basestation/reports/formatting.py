"""Times and percentages as people read them."""

import math

from basestation.runlog.schema import SECONDS

# Characters of a user's text on the page, such as an id, a label or an error.
MAX_TEXT = 200


def amount(value: float, unit: str) -> str:
    """About four digits, and always the unit."""
    if unit == SECONDS and 0 < value < 1:
        value, unit = 1000 * value, "ms"
    decimals = max(0, 3 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{min(decimals, 3)}f} {unit}"


def percent(share: float) -> str:
    """Only all is 100%, and only nothing is 0%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-9:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def clock_time(stamp: str) -> str:
    """A record's timestamp, to the second."""
    return stamp[:19].replace("T", " ")
