import subprocess
import sys

import pytest

from node_agent.__main__ import _parser, _spool
from node_agent.model.names import token


@pytest.mark.parametrize(
    ("module", "allowed"),
    [("node_agent.__main__", set()), ("basestation.rounds.__main__", {"basestation", "tomli_w"})],
)
def test_what_a_pi_runs_imports_only_what_a_pi_has(module, allowed):
    code = (
        f"import sys; before = {{*sys.modules}}; import {module}; print(*{{*sys.modules}} - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.split(".")[0] for name in loaded if not name.startswith(("_", "cython"))}
    needed = {"node_agent", "aiomqtt", "paho", "msgpack"} | allowed
    assert needed <= packages
    assert packages - sys.stdlib_module_names <= needed | {"uvloop"}


def test_a_spool_follows_xdg_state_home_unless_the_home_folder_has_one(tmp_path, monkeypatch):
    args = _parser().parse_args(["--node", "7", "--broker", "mqtt://127.0.0.1"])
    tail = f"rootward/default/{token('7')}.spool"
    at_home = tmp_path / ".local/state" / tail
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "")
    assert _spool(args) == at_home
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert _spool(args) == tmp_path / "state" / tail
    at_home.parent.mkdir(parents=True), at_home.touch()
    assert _spool(args) == at_home
