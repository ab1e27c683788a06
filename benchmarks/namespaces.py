"""Moves a benchmark into network, mount and process namespaces of its own.

Nothing then reaches outside, and none of its mounts or processes outlives it.
"""

import os
import shutil
import sys

_INSIDE = "ROOTWARD_BENCHMARK_INSIDE"


def enter_namespaces(*programs):
    """Starts the benchmark again inside them. It needs these programs."""
    if _INSIDE in os.environ:
        return
    programs = "unshare", "ip", *programs
    if sys.platform != "linux" or os.geteuid() or not all(map(shutil.which, programs)):
        sys.exit(f"this benchmark needs Linux, root and these programs: {', '.join(programs)}")
    private = "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
    # The shell stays, to reap orphans.
    shell = "sh", "-c", 'ip link set lo up && "$@"; exit $?', "-"
    os.execvpe("unshare", [*private, *shell, *sys.orig_argv], os.environ | {_INSIDE: "1"})
