"""What an idle node does next, and how long that takes: the paper's model.

Every function maps integers to an integer below 2**63 and calls no other function, so Numba
compiles the very code that agents run, and both get the same answers.
"""

from typing import NamedTuple

# Ties decide a lot, so model time is counted in ticks. Six decimals, ninths and sevenths of a
# timestep are whole numbers of them.
TICKS = 252_000_000
JITTER_ONE = 1 << 20
MAX_UNITS = 50_000_000

RELAY, REDUCE, HOLD, ROOT = range(4)
ROLE_NAMES = ("relay", "reduce", "hold", "reduce")

COMPUTE, TRANSMIT, WAIT, FINISH = range(4)


class Job(NamedTuple):
    """A reduce turns `input` units into `output`. The work per unit, c_d, is part of its time."""

    input: int
    output: int
    min_input: int
    packet: int


class Action(NamedTuple):
    kind: int
    start: int
    end: int
    units: int


def decide(
    role: int,
    buffered: int,
    min_input: int,
    just_reduced: bool,
    unreduced: bool,
    children_finished: bool,
) -> int:
    """The next action of an idle node that has taken in every packet up to this instant.

    `just_reduced`: its last action was a reduce. `unreduced`: it holds a unit that is not the
    output of its own last reduce, which matters to the root alone.
    """
    if buffered >= min_input and role != RELAY and not (role == REDUCE and just_reduced):
        return COMPUTE
    if role == ROOT:
        if children_finished and unreduced:
            return COMPUTE
    elif buffered > 0 and (role != HOLD or children_finished):
        return TRANSMIT
    return FINISH if children_finished else WAIT


def reduced_units(buffered: int, job_input: int, job_output: int) -> int:
    return (buffered * job_output + job_input - 1) // job_input


def draw(key: int, number: int) -> int:
    """A 32-bit hash of two 32-bit numbers.

    A node's stream for a round is `draw(draw(seed, round), node_key)`, and its n-th action
    (from 0; waiting is no action) is jittered by `draw(stream, n)`.
    """
    x = (key + (number + 1) * 0x61C88647) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


def jittered(ticks: int, jitter: int, drawn: int) -> int:
    """`ticks` times a factor in 1 ± jitter / JITTER_ONE. What takes time keeps taking some."""
    change = (jitter * (drawn - 0x80000000)) >> 31
    scaled = ticks + (ticks >> 20) * change + (((ticks & 0xFFFFF) * change) >> 20)
    return max(scaled, min(ticks, 1))
