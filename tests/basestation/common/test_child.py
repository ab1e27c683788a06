import os
import subprocess
import sys

import pytest

from basestation.common.child import Child
from node_agent.errors import BadInput, RootwardError

SCRIPT = """
from basestation.common.child import Child
with Child(str) as child:
    child.call(exec, "import time; print('busy', flush=True); time.sleep(100)")
"""


def test_results_and_errors_come_back_and_prints_stay_out(capfd):
    with Child(str) as child:
        assert child.call(print, "hello") is None
        with pytest.raises(BadInput, match="no good"):
            child.call(exec, "from node_agent.errors import BadInput; raise BadInput('no good')")
        assert child.call(os.getpid) == child.pid
    assert capfd.readouterr() == ("", "hello\n")


@pytest.mark.parametrize(("code", "status"), [("import os; os._exit(7)", 7), ("1 / 0", 1)])
def test_a_child_that_ends_is_an_error_at_each_call(code, status):
    with Child(lambda child: f"status {child.returncode}") as child:
        for _ in range(2):
            with pytest.raises(RootwardError, match=f"status {status}"):
                child.call(exec, code)


def test_files_in_the_working_folder_shadow_nothing(tmp_path, monkeypatch):
    for name in ("queue", "basestation"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    with Child(str) as child:
        assert child.call(abs, -1) == 1


def test_a_busy_child_ends_with_a_killed_script_that_has_no_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"busy\n"
        parent.kill()
        # The child shares this pipe, which therefore closes only when the child has ended.
        assert parent.communicate(timeout=30)[1] == b""
