import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import COMMAND, Project


class Local(Project):
    """A project whose model is served at `url`, which is without /v1."""

    def __init__(self, folder, url):
        folder.mkdir()
        super().__init__(folder, SimpleNamespace(url=url))
        self.use("llamacpp", "granite")
        self.set(body={"temperature": 0}, max_output=100)

    def output(self, *args):
        """What the real command prints. It must succeed, but a CPU may take minutes over it."""
        done = subprocess.run([*COMMAND, *args], cwd=self.root, env=self.env, input="", capture_output=True, text=True)
        print(done.stdout)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, prompt, *flags):
        """The events of one turn."""
        return list(map(json.loads, self.output("--json", "--max-steps=6", *flags, "-p", prompt).splitlines()))


@pytest.fixture(scope="session")
def place():
    """The project's path is in the prompt. A small model garbles a long one, and a new one is computed anew."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


@pytest.fixture
def local(place):
    """Makes a project with a home of its own, for the server at a URL."""
    yield lambda url, name="user": Local(place / name, url)
    for made in place.iterdir():
        shutil.rmtree(made)
