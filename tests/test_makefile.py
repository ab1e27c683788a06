import shutil
import subprocess
import sys

from tests.support import REPOSITORY, needs

# Answers as Python 3.9 would: it has a version, and fails the check of it.
OLD_PYTHON = '#!/bin/sh\n[ "$1" = -V ] && echo Python 3.9.6\n'


def test_an_old_python_is_named_and_its_environment_replaced(tmp_path):
    program = needs(shutil.which("make"), "make")
    shutil.copy(REPOSITORY / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    left_behind = tmp_path / ".venv/bin/python"
    left_behind.parent.mkdir(parents=True)
    left_behind.write_text(OLD_PYTHON)
    left_behind.chmod(0o755)

    def make(python):
        command = [program, ".venv/installed", f"PYTHON={python}", "INSTALL=echo installing"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = make(left_behind)
    assert refused.returncode and "3.11 or newer" in refused.stderr and "3.9.6" in refused.stderr
    assert "installing" in make(sys.executable).stdout
    subprocess.run([left_behind, "-c", "import pip, tomllib"], check=True)
    again = make("no-such-python")
    assert again.returncode == 0 and "installing" not in again.stdout
