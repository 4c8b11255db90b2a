"""Other agents, run as processes with a bare environment, an empty home, a dummy key and no way to their vendor."""

import json
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from keepwarm.bench.offline import Target
from keepwarm.bench.sessions.spelling import CallSpelling, ClaudeCodeSpelling, PiSpelling
from keepwarm.errors import ConfigError, KeepwarmError

_TURN_SECONDS = 900
_KEY = "simulated"


class Peer(ABC):
    name: ClassVar[str]  # of its program
    package: ClassVar[str]  # on npm
    dialects: ClassVar[tuple[str, ...]]
    spelling: ClassVar[type[CallSpelling]]

    def __init__(self) -> None:
        program = shutil.which(self.name)
        if program is None:
            raise ConfigError(f"{self.name} is not on PATH. Install it with: npm install -g {self.package}")
        self._program = os.path.abspath(program)

    def version(self, home: Path) -> str:
        return self._run(["--version"], home, self._environment(home)).strip()

    def turn(self, prompt: str, target: Target, url: str, root: Path, home: Path, *, first: bool) -> None:
        """One process, which continues the session of the one before."""
        # Whatever is meant for another host goes to our server too, which refuses it.
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url)
        env = self._environment(home) | proxies | self._connect(target, url, home)
        arguments = self._arguments(target) if first else [*self._arguments(target), "--continue"]
        self._run([*arguments, "-p", prompt], root, env)

    @abstractmethod
    def _connect(self, target: Target, url: str, home: Path) -> dict[str, str]:
        """Point it at the server. Returns the variables that this takes."""

    @abstractmethod
    def _arguments(self, target: Target) -> list[str]: ...

    def _environment(self, home: Path) -> dict[str, str]:
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "NO_PROXY": "127.0.0.1",
            "DO_NOT_TRACK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
        }

    def _run(self, arguments: list[str], folder: Path, env: dict[str, str]) -> str:
        try:
            done = subprocess.run(
                [self._program, *arguments],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=_TURN_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise KeepwarmError(f"it did not end within {_TURN_SECONDS} seconds") from None
        if done.returncode:
            raise KeepwarmError(f"{self.name} exited with status {done.returncode}: {done.stdout[-400:].strip()}")
        return done.stdout


class Pi(Peer):
    name = "pi"
    package = "@earendil-works/pi-coding-agent"
    dialects = ("messages", "chat")
    spelling = PiSpelling

    def _connect(self, target: Target, url: str, home: Path) -> dict[str, str]:
        if target.dialect == "messages":
            provider = {"api": "anthropic-messages", "baseUrl": url}
        else:
            provider = {"api": "openai-completions", "baseUrl": f"{url}/v1"}
        model = {"id": target.model, "contextWindow": target.window, "maxTokens": 32_000}
        settings = {"providers": {"simulated": {**provider, "apiKey": _KEY, "models": [model]}}}
        path = home / ".pi" / "agent" / "models.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings), encoding="utf-8")
        return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}

    def _arguments(self, target: Target) -> list[str]:
        return ["--model", f"simulated/{target.model}"]


class ClaudeCode(Peer):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    dialects = ("messages",)
    spelling = ClaudeCodeSpelling

    def _connect(self, target: Target, url: str, home: Path) -> dict[str, str]:
        return {
            "ANTHROPIC_API_KEY": _KEY,
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(target.window),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # It has this at its vendor's own address. Without it, it would declare every tool and look dearer.
            "ENABLE_TOOL_SEARCH": "true",
        }

    def _arguments(self, target: Target) -> list[str]:
        return ["--allowedTools", "Bash,Edit,Read,Write", "--permission-mode", "acceptEdits", "--model", target.model]


PEERS: dict[str, type[Peer]] = {"pi": Pi, "claude": ClaudeCode}
