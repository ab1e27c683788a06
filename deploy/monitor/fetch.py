"""Copies the basestation's logs, and the sensors' spools, to ordinary run folders."""

import contextlib
import json
import logging
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

import tomli_w

from basestation.runlog.folder import Run
from basestation.runlog.state import STATE
from basestation.scenario.storing import SCENARIO, note_changed_inputs, store_scenario
from deploy.hosts.download import download
from deploy.hosts.facts import Facts
from deploy.hosts.paths import BASE, CURRENT
from deploy.hosts.site import FORMER, Site, reached, unreached
from deploy.hosts.ssh import Shell
from deploy.monitor import spools
from deploy.services.blueprint import ACCESS_KEYS, DIGESTS, ORIGIN
from node_agent.errors import BadInput, RootwardError
from node_agent.model.names import token

log = logging.getLogger("rootward")

_WANTED = (
    r"run\.json|origin\.toml|scenario(\.\d+)?\.toml|plan(\.\d+)?\.csv|changes\.jsonl"
    r"|(latency|late|dropped|traces)(\.\d{6})?\.jsonl"
    r"|unknown_nodes\.csv"
)
_ROOTS_SPOOL = f"|spool/{spools.SPOOL}"


class Fetched(NamedTuple):
    """`unreached` names the hosts whose logs or spools may be lacking."""

    runs: list[Run]
    unreached: list[str]


def fetch_runs(
    site: Site, out: Path | str | None = None, every: bool = False, with_spools: bool = True
) -> Fetched:
    """The current log; or `every` log, each in a folder under `out`. A later fetch updates them.

    An agent's spool outlasts a log, so with `every` the spools get a folder of their own.
    """
    hosts = {host.name: host for host in (*site.cluster.hosts, *site.former_hosts())}
    surveys, machines = site.survey(hosts.values()), dict[str, str]()
    found = {n: f for n, f in reached(surveys).items() if machines.setdefault(f.boot_id, n) == n}
    missed = [f"host {name!r}: {problem}" for name, problem in unreached(surveys).items()]
    if not any(facts.has_data for facts in found.values()):
        hint = missed[0] if missed else "run `rootward deploy up` first, or check --name"
        raise RootwardError(f"found no round logged by {site.paths.name!r}; {hint}")
    for line in missed:
        log.warning("not looking on %s", line)
    holders = {name: facts for name, facts in found.items() if _logs_of(facts)}
    runs = []
    for name in holders if every else [_current_holder(holders)]:
        for folder in _logs_of(holders[name]) if every else [CURRENT]:
            with tempfile.TemporaryDirectory() as scratch:
                copy = Path(scratch)
                roots = _download(
                    site.shell(hosts[name]), f"{site.paths.logs}/{folder}", copy, with_spools
                )
                own = f"{site.paths.name}-{_series(copy):013x}"
                destination = Path(out) if out and not every else Path(out or "runs", own)
                runs.append(_deliver(copy, destination))
                spools.keep(((p.name, p.read_bytes()) for p in roots), destination / "spool")
    destination = (
        Path(out or "runs", f"{site.paths.name}-spool") if every else runs[0].folder / "spool"
    )
    for name, facts in found.items():
        if facts.has_spools and with_spools:
            own = token(name.removesuffix(FORMER))
            spools.fetch_spools(site.shell(hosts[name]), site.paths.state, destination / own)
    return Fetched(runs, list(unreached(surveys)))


def _current_holder(holders: dict[str, Facts]) -> str:
    """A host that was the basestation before has logs too."""
    names = [name for name, facts in holders.items() if BASE in facts.services] or list(holders)
    if len(names) != 1 or not holders[names[0]].last_rounds.get(CURRENT):
        raise RootwardError(
            "there are only earlier logs or spools, and no current log; fetch them with --all"
        )
    return names[0]


def _logs_of(facts: Facts) -> list[str]:
    return sorted(name for name, last in facts.last_rounds.items() if last and name != CURRENT)


def _download(shell: Shell, folder: str, copy: Path, with_spool: bool) -> list[Path]:
    """Writes the log's files to `copy`, and returns those of the root's spool."""
    (copy / "spool").mkdir()
    for name, data in download(shell, folder, _WANTED + (_ROOTS_SPOOL if with_spool else "")):
        (copy / name).write_bytes(_whole(name, data))
    _strip_earlier_scenarios(copy)
    return list((copy / "spool").iterdir())


def _whole(name: str, data: bytes) -> bytes:
    """The basestation may have been in the middle of a line."""
    return data[: data.rfind(b"\n") + 1] if name.endswith(".jsonl") else data


def _restore_scenario(copy: Path, destination: Path) -> None:
    """The host's scenario names its own paths. All that it adds to ours is the step it chose."""
    there, here = (tomllib.loads((copy / n).read_text("utf-8")) for n in (SCENARIO, ORIGIN))
    if "step_ms" in there["run"]:
        here["run"]["step_ms"] = there["run"]["step_ms"]
    digests = here.pop(DIGESTS, {})
    store_scenario(here, destination, digests=digests)
    note_changed_inputs(destination)


def _strip_earlier_scenarios(copy: Path) -> None:
    for path in copy.glob("scenario.*.toml"):
        earlier = tomllib.loads(path.read_text("utf-8"))
        earlier.pop("outputs", None)
        earlier["run"] = {key: x for key, x in earlier["run"].items() if key not in ACCESS_KEYS}
        path.write_text(tomli_w.dumps(earlier), "utf-8")


def _series(folder: Path) -> int | None:
    """The random number that tells one log from all others."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return int(json.loads((folder / STATE).read_bytes())["series"])
    return None


def _deliver(copy: Path, destination: Path) -> Run:
    names = [path.name for path in copy.iterdir() if path.is_file() and path.name != ORIGIN]
    taken = [name for name in sorted(names) if (destination / name).exists()]
    if destination.is_file() or (taken and _series(destination) != _series(copy)):
        what = f"{destination} already holds {taken[0]}" if taken else f"{destination} is a file"
        raise BadInput(f"{what}, which is not of this log; choose another --out")
    destination.mkdir(parents=True, exist_ok=True)
    # The state goes first, so that a copy that breaks off is still known as this log's.
    for name in sorted(set(names) - {SCENARIO}, key=lambda name: name != STATE):
        draft = destination / f"{name}.new"
        shutil.copyfile(copy / name, draft)
        draft.replace(destination / name)
    _restore_scenario(copy, destination)
    return Run(destination)
