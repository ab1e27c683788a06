"""A stand-in for a real sensor. Put your own driver in its place."""

import random


def read(node: str) -> list[float]:
    """Called on each node, once a round. Returns one reading, or a list of them."""
    return [random.lognormvariate(3, 1) for _ in range(1000)]
