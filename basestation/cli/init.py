"""`rootward init`."""

import shlex
from pathlib import Path

import click

from basestation.cli.options import PATH
from basestation.common.writing import write_text
from node_agent.errors import BadInput

_STARTER = Path(__file__).with_name("starter")
_FILES = ("scenario.toml", "links.csv", "sensor.py")
_NEXT = """\
  rootward calibrate scenario.toml   # measure the sensor and the reducer
  rootward plan calibrated.toml      # choose where to aggregate, and judge the deadline
  rootward emulate calibrated.toml   # run it on real agents

On Linux with Mosquitto, add `--links shaped` to the last, to test the prediction on real links."""


@click.command(epilog="Example: rootward init my-site")
@click.argument("folder", type=PATH, default=".")
def init(folder: Path) -> None:
    """Write a small scenario, network and sensor to start from."""
    for name in _FILES:
        if (folder / name).exists():
            raise BadInput(f"{folder / name} exists; name a new folder, as in `rootward init site`")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        write_text(folder / name, (_STARTER / name).read_text(encoding="utf-8"))
    where = "" if folder == Path() else f" after `cd {shlex.quote(str(folder))}`"
    click.echo(f"Wrote {', '.join(_FILES[:-1])} and {_FILES[-1]}. Next{where}, run:\n\n{_NEXT}")


COMMANDS: list[click.Command] = [init]
