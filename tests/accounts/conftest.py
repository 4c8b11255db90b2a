import pytest
from accounts.stand_ins import Cloud, OpenAI
from ui.conftest import start  # noqa: F401


@pytest.fixture
def openai(project, server):
    """OpenAI's stand-in, with the project set to use a plan there."""
    made = OpenAI(server)
    project.set(provider="chatgpt", model="gpt-6.2-sol", base_url=f"{made.url}/v1", api_key=None)
    project.set(chatgpt_issuer=made.url)
    yield made
    made.loopback.close()


@pytest.fixture
def cloud(project, server, monkeypatch):
    """The clouds' libraries read the process's own environment, so that gets the project's home."""
    monkeypatch.setenv("HOME", str(project.home))
    made = Cloud(server)
    yield made
    made.loopback.close()
