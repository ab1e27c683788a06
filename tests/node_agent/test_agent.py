import subprocess
import sys

import pytest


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
