"""A project, a home and a bare environment in which to run Keepwarm against a loopback server."""

import base64
import json
import os
import subprocess
import sys
import time
from itertools import pairwise

from keepwarm.agent.options import Options
from keepwarm.assembly import open_agent

PROVIDERS = {
    "chat": ("deepseek", "deepseek-v4-pro"),
    "messages": ("anthropic", "claude-sonnet-4-5"),
    "responses": ("openai", "gpt-5.4"),
}
KEY = "dummy-key-0123456789"
# Without these, the clouds' credential libraries would ask the machine's metadata service.
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}
COMMAND = [sys.executable, "-m", "keepwarm"]
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Project:
    def __init__(self, folder, server):
        self.root, self.home, self.server = folder / "project", folder / "home", server
        self.root.mkdir()
        self.home.mkdir()
        self.data = self.home / "keepwarm"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "KEEPWARM_HOME": str(self.data),
            "KEEPWARM_API_KEY": KEY,
            "KEEPWARM_OTHER_AGENTS_MANAGED": str(folder / "managed"),  # not this machine's
            **NO_METADATA,
        }
        self.events = []  # of every agent opened in this process
        self._open = []
        self.speak("chat")

    def speak(self, dialect):
        self.use(*PROVIDERS[dialect])

    def use(self, provider, model):
        url = self.server.url + ("" if provider == "anthropic" else "/v1")
        self.set(provider=provider, model=model, base_url=url)

    def set(self, **settings):
        """Settings through the environment, as in `set(context_window=8000)`. None takes one away."""
        for key, value in settings.items():
            self.env.pop(f"KEEPWARM_{key.upper()}", None)
            if value is not None:
                self.env[f"KEEPWARM_{key.upper()}"] = value if isinstance(value, str) else json.dumps(value)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def run(self, *args, stdin="", **more):
        """The real command, to its end."""
        return subprocess.run(
            [*COMMAND, *args],
            cwd=self.root,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
            **more,
        )

    def spawn(self, *args):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*COMMAND, *args],
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )

    def agent(self, flags=None, *, resume=False, trust=False, **options):
        """An agent in this process, with every call approved unless `yes=False`."""
        agent = open_agent(self.root, self.env, flags, Options(**{"yes": True} | options), resume=resume, trust=trust)
        agent.listen(self.events.append)
        self._open.append(agent)
        return agent

    async def resumed(self, flags=None, **options):
        """Quit, and take the latest session up again from its file."""
        await self.close()
        return self.agent(flags, resume=True, **options)

    async def close(self):
        while self._open:
            await self._open.pop().close()

    def said(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def logs(self):
        return sorted(self.data.glob("sessions/*/*.jsonl"))


def inside(agent):
    """An agent's parts, for the few tests that must wait on one or drive it."""
    return agent._parts


def breaks(server):
    """The causes declared by one conversation's requests. Fails if any was refused, or broke the prefix undeclared."""
    assert [e.objection for e in server.exchanges if e.objection] == []
    turns = [e for e in server.exchanges if e.source == "turn"]
    assert len(turns) > 1
    for number, (parent, child) in enumerate(pairwise(turns), 1):
        assert child.extends(parent) or "x-cache-break" in child.headers, f"request {number} broke the prefix"
    return [e.headers["x-cache-break"] for e in turns if "x-cache-break" in e.headers]


def added(server, index=-1):
    """The text that a request has after all of the one before it."""
    parent, child = server.exchanges[index - 1], server.exchanges[index]
    assert child.extends(parent)
    return "\n".join(block.text for block in child.blocks[len(parent.blocks) :])


def numbered(count, name="line"):
    """A text in which every line is different."""
    return "".join(f"{name} {n}: the quick brown fox jumps over the lazy dog\n" for n in range(1, count + 1))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
