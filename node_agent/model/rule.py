"""What an idle node does next, and how long that takes: the paper's model.

A node does one action at a time: it computes a reduce of its whole buffer, or it sends one packet.
Every function here gives an integer below 2**63 and uses only integers and tuples, so Numba
compiles the very code that agents run, and both get the same answers.
"""

from typing import NamedTuple

from node_agent.model.config import NodeParams

# Ties decide a lot, so model time is counted in ticks. Six decimals, ninths and sevenths of a
# timestep are whole numbers of them.
TICKS = 252_000_000
JITTER_ONE = 1 << 20
MAX_UNITS = 50_000_000

RELAY, REDUCE, HOLD, ROOT = range(4)
ROLE_NAMES = ("relay", "reduce", "hold", "reduce")

COMPUTE, SEND, WAIT, FINISH = range(4)


class Action(NamedTuple):
    kind: int
    start: int
    end: int
    units: int
    job: int = 0


def role_at(role: int, flushed: bool) -> int:
    """The role to `decide` by: from its flush time on, a node below the root only forwards."""
    return RELAY if flushed and role != ROOT else role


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
    output of its own last reduce. Only the physical model has a `min_input` of 1, with which a
    node reduces even one large reading, but not its own partial again.
    """
    enough = buffered >= min_input and (buffered > 1 or unreduced)
    if enough and role != RELAY and not (role == REDUCE and just_reduced):
        return COMPUTE
    if role == ROOT:
        if children_finished and unreduced:
            return COMPUTE
    elif buffered > 0 and (role != HOLD or children_finished):
        return SEND
    return FINISH if children_finished else WAIT


def duration(params: NodeParams, kind: int, units: int, key: int, number: int) -> int:
    """The ticks of a node's action `number` in a round, counted from 0. Waiting is no action."""
    ticks = units * (params.compute if kind == COMPUTE else params.send)
    return jittered(ticks, params.jitter, draw(key, number))


def reduced_units(buffered: int, job_input: int, job_output: int) -> int:
    return (buffered * job_output + job_input - 1) // job_input


def jitter_key(params: NodeParams, round_number: int) -> int:
    """The `key` from which all of a node's durations in one round are drawn."""
    return draw(draw(params.seed, round_number), params.key)


def draw(key: int, number: int) -> int:
    """A 32-bit hash of two 32-bit numbers."""
    x = (key + (number + 1) * 0x61C88647) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return x ^ (x >> 15)


def jittered(ticks: int, jitter: int, drawn: int) -> int:
    """`ticks` times a factor in 1 ± jitter / JITTER_ONE. What takes time keeps taking some."""
    change = (jitter * (drawn - 0x80000000)) >> 31
    scaled = ticks + (ticks >> 20) * change + (((ticks & 0xFFFFF) * change) >> 20)
    return max(scaled, min(ticks, 1))
