"""The options that commands share, above all a flag for each key of a scenario.

Command modules import their libraries inside the command's function, so `--help` stays quick.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import click

from basestation.display.formats import DEFAULT_FORMAT, FORMATS
from basestation.scenario.keys import KEYS, USUAL_KEYS, Key
from basestation.scenario.unused import note_timestep_flags
from basestation.scenario.values import boolean

Function = Callable[..., Any]

PATH = click.Path(path_type=Path)
_ALL = "rootward.help_all"
_TABLES = {key.flags[0]: key.table for key in KEYS}
figure_format_option = click.option(
    "--figure-format",
    type=click.Choice(FORMATS, case_sensitive=False),
    multiple=True,
    callback=lambda _context, _option, given: given or None,
    help=f"Format of the figures. May be repeated.  [default: {DEFAULT_FORMAT}]",
)


class ScenarioCommand(click.Command):
    """Its help lists its own options first, and then the scenario's keys by table.

    `--help` has only the usual keys, and `--help-all` has every key with all its flags.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        about = "Show every key of a scenario, and exit."
        click.help_option("--help-all", help=about, callback=_show_all)(self)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            row = option.get_help_record(ctx) if isinstance(option, click.Option) else None
            if row is None:
                continue
            table = _TABLES.get(option.name or "")
            if table and not ctx.meta.get(_ALL):
                if option.name not in USUAL_KEYS:
                    continue
                row = f"{option.opts[0]} {option.metavar}", row[1]
            sections.setdefault(f"[{table}]" if table else "Options", []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=20)


def _show_all(ctx: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        ctx.meta[_ALL] = True
        click.echo(ctx.get_help())
        ctx.exit()


def scenario_options(
    *, without: Collection[str] = (), service: bool = False
) -> Callable[[Function], Function]:
    """Give a command the optional TOML file and a flag for each key; it receives `scenario`.

    `without` names the tables and flags that mean nothing to the command; "faults" is one.
    Only a `service` has the flags of [outputs].
    """
    without = without if service else {*without, "outputs"}
    keys = [key for key in KEYS if key.table not in without and key.flags[0] not in without]

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def command(scenario_file: Path | None, **given: Any) -> Any:
            from basestation.scenario.loading import as_emulation, load_scenario

            flags = {key.flags[0]: given.pop(key.flags[0]) for key in keys}
            scenario = load_scenario(scenario_file, faults=given.pop("faults", None), **flags)
            name = click.get_current_context().command.name
            if name != "calibrate":
                note_timestep_flags(
                    as_emulation(scenario) if name == "emulate" else scenario, flags
                )
            return function(scenario=scenario, **given)

        # Click lists parameters in reverse; the command's own go first in its help.
        own: list[click.Parameter] = getattr(function, "__click_params__", [])
        command.__click_params__ = [  # type: ignore[attr-defined]
            *reversed(list(_parameters(keys, "faults" not in without))),
            *own,
        ]
        return command

    return decorate


def _parameters(keys: list[Key], faults: bool) -> Iterable[click.Parameter]:
    yield click.Argument(["scenario_file"], required=False, type=PATH, metavar="[SCENARIO.toml]")
    for key in keys:
        flags = ["--" + flag.replace("_", "-") for flag in key.flags]
        if key.check is boolean:
            switch = f"{flags[0]}/--no-{flags[0][2:]}"
            yield click.Option([key.flags[0], switch], default=None, help=key.about)
        else:
            default = "" if key.default is None else f"  [default: {key.default}]"
            yield click.Option([key.flags[0], *flags], metavar="X", help=key.about + default)
    if faults:
        about = "Inject a fault, as in 'kill node=7 round=2 at=0.1'. May be repeated."
        yield click.Option(["faults", "--fault"], multiple=True, metavar="X", help=about)


def only_json(as_json: bool) -> contextlib.AbstractContextManager[Any]:
    """Meanwhile, what users' reducers and sensors print goes to standard error."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()


def run_options(function: Function) -> Function:
    """For commands that write a run folder; they receive `out` and `as_json`."""
    about_out = "Folder for the run.  [default: one under runs/]"
    about_json = "Print the records as JSON, one a line, and nothing else."
    function = click.option("--json", "as_json", is_flag=True, help=about_json)(function)
    return click.option("--out", type=PATH, help=about_out)(function)
