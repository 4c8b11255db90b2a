from pathlib import Path

import pytest

from keepwarm.permissions.policy import Access, Policy

FILES = (
    *("README.md", "src/app.py", "src/util.py", "docs/guide.md", ".env", ".env.example", "deploy/server.key"),
    *(".git/config", ".keepwarm/config.toml", ".mcp.json", "vendor/lib/.git/config", "odd/-oout"),
    *("../outside/notes.txt", "../home/.ssh/id_rsa", "../home/.keepwarm-home/config.toml"),
)


class Project:
    """A project with secrets in it, and links that lead out of it."""

    def __init__(self, root: Path):
        self.root, self.home = root, root.parent / "home"
        for name in FILES:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text("text\n")
        (root / "out").symlink_to(root.parent / "outside")
        (root / "innocent.txt").symlink_to(".env")
        (root / "docs/more").symlink_to(root.parent / "outside")

    def policy(self, mode="ask", allow=(), deny=(), sandbox=False, yes=False):
        protected = [self.home / ".keepwarm-home"]
        return Policy(
            self.root,
            mode,
            home=self.home,
            allow=allow,
            deny=deny,
            protected=protected,
            sandbox=lambda: sandbox,
            yes=yes,
        )

    def command(self, text, **fields):
        return Access("shell", "shell", text, str(self.root), **fields)

    def run(self, text, **settings):
        return self.policy(**settings).judge(self.command(text))

    def touch(self, kind, name, **settings):
        return self.policy(**settings).judge(Access(kind, kind, str(self.root / name)))


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    root = tmp_path_factory.mktemp("permissions") / "project"
    root.mkdir()
    return Project(root)
