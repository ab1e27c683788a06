"""Real processes for tests. Each is ended by its id when its test does."""

import contextlib
import gc
import shutil
import socket
import subprocess

import pytest

from emulator.broker import free_port
from emulator.children import find_program
from tests.support import needs, needs_mosquitto, wait_for


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now lives to the end, so searching it for garbage would waste seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _state_home(tmp_path_factory):
    """Services keep copies of users' reducers there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def start(tmp_path):
    """Start a process in the test's folder. `process.said()` is its output so far."""
    started = []

    def start(*command, cwd=tmp_path, **options):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*map(str, command)], cwd=cwd, stdout=output, stderr=output, **options
            )
        process.said = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert not [process.said() for process in started if "Traceback" in process.said()]


@pytest.fixture
def namespaces():
    needs_mosquitto()
    needs(find_program("tc") and shutil.which("unshare"), "tc or unshare")
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed")


@pytest.fixture
def mosquitto(start, tmp_path):
    """Start a user's own Mosquitto on loopback, with more lines of configuration."""
    program = needs_mosquitto()

    def listens(process, port):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return process.poll() is not None

    def launch(*lines, port=None):
        chosen = port or free_port()
        settings = [f"listener {chosen} 127.0.0.1", "user root", "set_tcp_nodelay true", *lines]
        if not any(line.startswith("allow_anonymous") for line in lines):
            settings.append("allow_anonymous true")
        (tmp_path / "mosquitto.conf").write_text("\n".join(settings) + "\n")
        process = start(program, "-c", "mosquitto.conf")
        wait_for(lambda: listens(process, chosen))
        if port is None and "Address already in use" in process.said():
            return launch(*lines)
        assert process.poll() is None, process.said()
        process.port, process.url = chosen, f"mqtt://127.0.0.1:{chosen}"
        return process

    return launch
