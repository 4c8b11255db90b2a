import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from harness import NO_METADATA, PROVIDERS, Project
from keepwarm.bench.server import Server

os.environ.update(NO_METADATA)  # the libraries read the process's own environment
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the programs that tests hang up on would ignore it

settings.register_profile("ci", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.load_profile("ci")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
async def project(tmp_path, server):
    """An empty project with a home of its own, pointed at `server`."""
    made = Project(tmp_path, server)
    yield made
    await made.close()


@pytest.fixture(params=list(PROVIDERS))
def dialect(request, project):
    """Runs a test once for each dialect."""
    project.speak(request.param)
    return request.param
