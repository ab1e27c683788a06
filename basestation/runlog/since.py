"""Picks rounds by what a user typed."""

import bisect
import re
from datetime import UTC, datetime, timedelta

from basestation.common.text import shown
from basestation.runlog.schema import Round
from node_agent.errors import BadInput

_NUMBER = r"\d+(?:\.\d+)?"
_UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hours?": 3600,
    "d|days?": 86_400,
    "w|weeks?": 604_800,
}
_TERM = re.compile(rf"({_NUMBER}) ?(?:{'|'.join(f'({names})' for names in _UNITS)})(?![a-z]) ?")


def find_round(rounds: list[Round], label: str) -> int | None:
    """The position of the round with that label."""
    forms = {label, float(label)} if re.fullmatch(f"-?{_NUMBER}", label) else {label}
    return next((at for at, record in enumerate(rounds) if record.round in forms), None)


def narrow(rounds: list[Round], since: str) -> tuple[list[Round], str]:
    """The rounds since then, and how `since` was understood. A round's label comes first."""
    if (at := find_round(rounds, since)) is not None:
        return rounds[at:], f"from round {since}"
    if re.fullmatch(_NUMBER, since):
        kept = [record for record in rounds if _ordinal(record) >= float(since)]
        return kept, f"from round {since}"
    moment = moment_of(since, "--since", ", or one of the run's rounds")
    if (at := _among_labels(rounds, moment)) is not None:
        return rounds[at:], f"from round {rounds[at].round}"
    # Wall clocks step, so each round is judged by its own time.
    kept = [record for record in rounds if _started(record) >= moment]
    return kept, f"since {moment:%Y-%m-%d %H:%M:%S} UTC"


def _among_labels(rounds: list[Round], moment: datetime) -> int | None:
    """Rounds cut from a table by time have times as labels. A time among them means those."""
    try:
        times = [_time(record.round) for record in rounds if isinstance(record.round, str)]
    except ValueError:
        return None
    if rounds and len(times) == len(rounds) and times[0] <= moment <= times[-1]:
        return bisect.bisect_left(times, moment)
    return None


def _ordinal(record: Round) -> float:
    return record.number if isinstance(record.round, str) else record.round


def moment_of(since: str, flag: str, other_forms: str = "") -> datetime:
    """A time, which is in UTC unless it has a zone, or a duration before now."""
    span = since.strip().removesuffix(" ago")
    try:
        if span and not _TERM.sub("", span):
            sizes = list(_UNITS.values())
            terms = (float(t[1]) * sizes[(t.lastindex or 0) - 2] for t in _TERM.finditer(span))
            return datetime.now(UTC) - timedelta(seconds=sum(terms))
        return _time(since).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{flag} cannot be {shown(since)}; give a duration such as 90min or 2d, "
            f"a time such as 2025-03-01T08:00{other_forms}"
        ) from None


def _started(record: Round) -> datetime:
    try:
        return _time(record.started_at)
    except ValueError:
        raise BadInput(
            f"round {record.round!r} has no time in started_at; give --since a round"
        ) from None


def _time(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
