import resource
import sys

import pytest

MEMORY = 1 << 30  # of address space, much of which threads reserve and never use
CPU_SECONDS = 15


def _cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


@pytest.fixture
def capped(project):
    """Runs the real command under a cap on memory and CPU time. It may refuse, but not crash or be killed."""
    project.env["MALLOC_ARENA_MAX"] = "2"
    project.set(network_retries=0)

    def run(*args, stdin=""):
        ran = project.run(*(args or ("-p", "go", "--yes")), stdin=stdin, preexec_fn=_cap)
        assert ran.returncode in (0, 1, 2) and "Traceback" not in ran.stderr, ran.stderr[-2_000:]
        assert len(ran.stderr) < 5_000
        return ran

    return run
