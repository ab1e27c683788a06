"""Carries steps out on the hosts, over SSH."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import zip_longest

from deploy.hosts.paths import HostPaths
from deploy.hosts.ssh import PARALLEL, RUN_INPUT, Shell, last_words
from deploy.install.changes import Phase, Step
from deploy.packages.apt_proxy import apt_proxy
from deploy.services.mosquitto import NOT_FETCHED

# Hears of each change, with its host's name.
OnChange = Callable[[str, str], None]


def apply(
    paths: HostPaths, work: Mapping[Shell, list[Step]], on_change: OnChange
) -> dict[str, str]:
    """A host that fails is left, and the others go on. Returns what went wrong, by host."""
    failures: dict[Shell, str] = {}
    threads = ThreadPoolExecutor(PARALLEL)
    try:
        for batch in _batches(work):
            running = {
                threads.submit(_perform, paths, shell, step): (shell, step)
                for shell, step in batch.items()
                if shell not in failures
            }
            for future in as_completed(running):
                shell, step = running[future]
                if error := future.result():
                    failures[shell] = f"could not {step.about}: {error}"
                else:
                    on_change(shell.host.name, step.about)
    finally:
        # After Ctrl-C no step begins, and none is waited for: closing its connection ends it.
        threads.shutdown(wait=False, cancel_futures=True)
    return {shell.host.name: why for shell, why in failures.items()}


def _batches(work: Mapping[Shell, list[Step]]) -> Iterator[dict[Shell, Step]]:
    """Steps that may run together: all of one phase, and at most one for each host."""
    for phase in Phase:
        queues = ([step for step in steps if step.phase == phase] for steps in work.values())
        for batch in zip_longest(*queues):
            yield {shell: step for shell, step in zip(work, batch, strict=True) if step}


def _perform(paths: HostPaths, shell: Shell, step: Step) -> str | None:
    """Returns the host's complaint, if the step fails."""
    if step.archive:
        # Keys travel on standard input, and so are in no command line.
        upload = (
            f"umask 022; install -d -m 700 {paths.settings} && umask 077 && cat >{paths.upload}"
        )
        if (done := shell.run(upload, step.archive)).returncode:
            return last_words(done.stderr)
    done = shell.run(RUN_INPUT, f"umask 022\n{step.script}".encode())
    if done.returncode == NOT_FETCHED:
        with apt_proxy() as here, shell.tunnel(here) as there:
            if there is None:
                return f"{last_words(done.stderr)} (its sshd allows no tunnel to the workstation)"
            script = f"umask 022; proxy=http://127.0.0.1:{there}\n{step.script}"
            done = shell.run(RUN_INPUT, script.encode())
    return last_words(done.stderr) if done.returncode else None
