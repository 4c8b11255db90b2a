import subprocess

import pytest


@pytest.fixture
def top(project):
    """The top of a repository, with the user in its subfolder pkg."""
    top = project.root
    subprocess.run(["git", "init", "-q"], cwd=top, env=project.env, check=True)
    project.root = top / "pkg"
    project.root.mkdir()
    return top
