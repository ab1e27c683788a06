"""A user's distributed scheduler: a class with the two functions of `Sweeps`.

Each call gets a new instance, and messages are msgpack in the simulator too, so that the simulator
and the agents reach the same plan. Only an agent that is assigned such a scheduler imports this.
"""

import ctypes
import threading
from collections.abc import Callable, Mapping
from typing import Any

import msgpack

from node_agent.errors import BadInput
from node_agent.model import rule
from node_agent.model.config import NodeParams, SchedulerSpec
from node_agent.model.work import WorkFailed
from node_agent.runtime import usercode
from node_agent.scheduler.sweeps import Choice, Sweeps

# With its envelope, this fits into one MQTT packet under the least `max_message_kb`.
MAX_MESSAGE_BYTES = 1600
# An agent answers nobody during a call, so this is below the default `patience`.
CALL_LIMIT_S = 3.0

_ROLES = rule.ROLE_NAMES[: rule.ROOT]
_TUNING = "trigger", "flush"
_MOST_FLUSH = 1e10


class SchedulerFailed(WorkFailed):
    """`key` is that of the node's parameters."""

    def __init__(self, problem: str, key: int) -> None:
        super().__init__(f"the scheduler's {problem}")
        self.key = key


class _Mistake(Exception):
    """The text follows the name of the user's method."""


def is_distributed(scheduler: Any) -> bool:
    return isinstance(scheduler, type) and hasattr(scheduler, "summarize")


def load_own_copy(reference: str | None, spec: SchedulerSpec) -> Sweeps[bytes]:
    """`reference` comes from the agent's command line, and `spec` from the basestation."""
    if reference is None or reference.rpartition(":")[2] != spec.name:
        raise WorkFailed(
            f"it lacks the scheduler {spec.name!r}; start its agent with --scheduler file.py:Name"
        )
    try:
        return sweeps_of(usercode.load(reference, spec.digest), spec.parameters)
    except (BadInput, OSError) as error:
        raise WorkFailed(str(error)) from None


def sweeps_of(scheduler: type, parameters: dict[str, Any]) -> Sweeps[bytes]:
    packed = msgpack.packb(parameters)

    def call(method: str, check: Callable[[Any], Any], params: NodeParams, *heard: Any) -> Any:
        try:
            return check(
                _in_time(lambda: getattr(scheduler(**_unpack(packed)), method)(params, *heard))
            )
        except _Mistake as mistake:
            raise SchedulerFailed(f"`{method}` {mistake}", params.key) from None

    def summarize(params: NodeParams, below: list[bytes]) -> bytes:
        summary: bytes = call("summarize", _pack, params, [*map(_unpack, below)])
        return summary

    def choose(
        params: NodeParams, above: bytes | None, below: list[bytes]
    ) -> tuple[Choice, list[bytes]]:
        def check(answer: Any) -> tuple[Choice, list[bytes]]:
            if not isinstance(answer, tuple | list) or len(answer) != 2:
                raise _Mistake(f"returned {answer!r:.80}; return a role and a list of advice")
            choice = Choice(rule.ROOT) if above is None else _choice(answer[0], params)
            return choice, _advice(answer[1], len(below))

        heard = above and _unpack(above), [*map(_unpack, below)]
        chosen: tuple[Choice, list[bytes]] = call("choose", check, params, *heard)
        return chosen

    return Sweeps(summarize, choose, _is_message, _is_message)


def _in_time(function: Callable[[], Any]) -> Any:
    """In a thread, since a signal's timer would work in the main thread only."""
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(function())
        except BaseException as error:
            outcome.append(_Mistake(f"raised {usercode.describe(error)}{_line(error)}"))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(CALL_LIMIT_S)
    if not outcome:
        # An endless loop would otherwise keep a core busy for as long as the process lives.
        stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
        stop(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        raise _Mistake(f"has not returned after {CALL_LIMIT_S:g} s; look for an endless loop")
    if isinstance(outcome[0], _Mistake):
        raise outcome[0]
    return outcome[0]


def _line(error: BaseException) -> str:
    """The last line that the error passed in the user's own file."""
    places, step = [], error.__traceback__
    while step:
        if (file := step.tb_frame.f_code.co_filename) != __file__:
            places.append((file, step.tb_lineno))
        step = step.tb_next
    return "".join([f" on line {line}" for file, line in places if file == places[0][0]][-1:])


def _choice(given: Any, params: NodeParams) -> Choice:
    entry = dict(given) if isinstance(given, Mapping) else {"role": given}
    role, trigger, flush = entry.pop("role", "relay"), *(entry.pop(k, None) for k in _TUNING)
    if entry:
        raise _Mistake(f"chose a {next(iter(entry))!r:.80}; a node chooses role, trigger and flush")
    if not isinstance(role, str) or role not in _ROLES:
        raise _Mistake(f"settled on no role, but on {role!r:.80}; use one of {', '.join(_ROLES)}")
    if trigger is not None and not _is_trigger(trigger, params):
        raise _Mistake(f"chose the trigger {trigger!r:.80}; give an int that a reduce shrinks")
    if flush is not None and not (isinstance(flush, int | float) and 0 <= flush <= _MOST_FLUSH):
        raise _Mistake(f"chose the flush {flush!r:.80}; give timesteps, 0 to {_MOST_FLUSH:g}")
    return Choice(_ROLES.index(role), trigger, None if flush is None else round(flush * rule.TICKS))


def _is_trigger(trigger: Any, params: NodeParams) -> bool:
    if type(trigger) is not int or not 1 <= trigger <= rule.MAX_UNITS:
        return False
    job, is_physical = params.job, params.costs is not None
    return is_physical or rule.reduced_units(trigger, job.input, job.output) < trigger


def _advice(advice: Any, children: int) -> list[bytes]:
    if not isinstance(advice, list | tuple) or len(advice) != children:
        raise _Mistake(f"gave the advice {advice!r:.80}; give a list of {children}, one a child")
    if any(each is None for each in advice):
        raise _Mistake("gave a child the advice None, which marks the root; give another value")
    return [_pack(each) for each in advice]


def _pack(message: Any) -> bytes:
    try:
        packed: bytes = msgpack.packb(message)
        if len(packed) <= MAX_MESSAGE_BYTES:
            _unpack(packed)
            return packed
    except (TypeError, ValueError, OverflowError) as error:
        raise _Mistake(
            f"made a message that is not plain data ({error}); use numbers, text, lists and dicts"
        ) from None
    raise _Mistake(
        f"made a message of {len(packed):,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}; "
        "summarize more"
    )


def _unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, strict_map_key=False)


def _is_message(packed: bytes) -> bool:
    try:
        _unpack(packed if len(packed) <= MAX_MESSAGE_BYTES else b"")
    except (TypeError, ValueError, msgpack.UnpackException):
        return False
    return True
