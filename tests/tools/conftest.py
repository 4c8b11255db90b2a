import pytest

from harness import breaks
from keepwarm.bench.server import Call


@pytest.fixture
def call(project, server):
    """Has the model make one call in a turn of its own, and gives the result."""
    agents = []

    async def make(name, **arguments):
        agents[:] = agents or [project.agent()]
        server.will(Call(name, arguments), "Done.")
        await agents[0].turn("go")
        assert breaks(server) == []
        return server.exchanges[-1].results[-1]

    return make
