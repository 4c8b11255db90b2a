"""The keys and sign-ins that `keepwarm login` stores: a file for each, in a folder that only the user can read.

A file is replaced at a stroke, so reading needs no lock. Whoever replaces a token that rotates holds the file's lock.
"""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from keepwarm import posix, private
from keepwarm.config.folders import Folders
from keepwarm.errors import ConfigError, KeepwarmError

MCP_PREFIX = "mcp:"  # of the names under which MCP servers' tokens are kept, in the SDK's own form
_SUFFIX = ".json"
_SECRET_FIELDS = ("key", "access_token", "refresh_token", "id_token", "client_secret")
_LOCK_PATIENCE = 60  # seconds; the holder's own request ends sooner
_LOCK_POLL = 0.05
_CLOCK_TICK = 2  # seconds within which a file system may give two changes the same time


class SignIn(Struct, frozen=True, omit_defaults=True):
    """Without tokens, it keeps only the registration for the next sign-in."""

    issuer: str
    client_id: str
    access_token: str = ""
    refresh_token: str = ""
    refresh_at: float = 0
    expires_at: float = 0
    email: str = ""

    def __repr__(self) -> str:
        return f"SignIn({self.client_id})"


class Credential(Struct, frozen=True, omit_defaults=True):
    """What is stored for one provider: a key or a sign-in."""

    origin: str = ""  # the only scheme, host and port that it may go to. Empty is a cloud's own address
    key: str = ""
    sign_in: SignIn | None = None

    def __repr__(self) -> str:
        return f"Credential({self.origin})"

    @property
    def is_usable(self) -> bool:
        return bool(self.key or (self.sign_in and self.sign_in.refresh_token))


class CredentialStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entered: set[str] = set()  # the providers whose key was typed into this process
        self._secrets: frozenset[str] = frozenset()
        self._scanned: float | None = None  # the folder's time of change at the last scan

    def get(self, provider: str) -> Credential | None:
        try:
            text = self.read(provider)
            return None if text is None else msgspec.json.decode(text, type=Credential)
        except (OSError, ValueError, msgspec.DecodeError, RecursionError):
            # The decoder's own message could quote the key.
            raise ConfigError(
                f"{self._path(provider)} cannot be read as a credential. Replace it with `keepwarm login {provider}`, "
                f"or remove it with `keepwarm logout {provider}`."
            ) from None

    def put(self, provider: str, credential: Credential) -> None:
        self.write(provider, msgspec.json.encode(credential).decode())

    def names(self) -> list[str]:
        return sorted(unquote(path.stem) for path in self.folder.glob(f"*{_SUFFIX}"))

    def providers(self) -> list[str]:
        return [name for name in self.names() if not name.startswith(MCP_PREFIX)]

    def read(self, name: str) -> str | None:
        try:
            return self._path(name).read_text(encoding="utf-8-sig", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, text: str) -> None:
        self.remember(*_secrets_in(json.loads(text)))
        private.replace_file(self._path(name), text.encode())

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)
        self.entered.discard(name)

    @asynccontextmanager
    async def locked(self, name: str) -> AsyncIterator[None]:
        """Keep every other holder out, in this process or another."""
        descriptor = private.open_for_append(self._path(name).with_suffix(".lock"))
        try:
            deadline = time.monotonic() + _LOCK_PATIENCE
            while not posix.try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise KeepwarmError(
                        f"Another Keepwarm has been renewing the sign-in for {_LOCK_PATIENCE} s. "
                        "If it is suspended, resume it or end it."
                    )
                await asyncio.sleep(_LOCK_POLL)
            yield
        finally:
            os.close(descriptor)

    def remember(self, *tokens: str) -> None:
        """Count these among the secrets for as long as this process runs, without storing them."""
        self._secrets = self._secrets.union(tokens)

    def secrets(self) -> frozenset[str]:
        """All that is stored now, or that this process has seen. It costs one stat while nothing changes."""
        try:
            changed = self.folder.stat().st_mtime
        except OSError:
            return self._secrets
        if changed != self._scanned:
            is_settled = abs(time.time() - changed) > _CLOCK_TICK
            self._scanned = changed if is_settled else None
            for name in self.names():
                with suppress(OSError, ValueError, RecursionError):  # `get` reports a damaged file
                    self.remember(*_secrets_in(json.loads(self.read(name) or "{}")))
        return self._secrets

    def _path(self, name: str) -> Path:
        return self.folder / (quote(name, safe="") + _SUFFIX)


def store_in(folders: Folders) -> CredentialStore:
    """One object for each folder, so that all the sessions of a process know the same secrets."""
    return _store_at(folders.data / "credentials")


_store_at = cache(CredentialStore)


class Secrets(Sequence[str]):
    """What must never enter a session, longest first. It follows the store, since any process may renew a token."""

    def __init__(self, fixed: Iterable[str], store: CredentialStore) -> None:
        self._fixed = frozenset(key.strip() for key in fixed)
        self._store = store
        self._stored: frozenset[str] | None = None
        self._all: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._now())

    def __len__(self) -> int:
        return len(self._now())

    def __getitem__(self, index: Any) -> Any:
        return self._now()[index]

    def _now(self) -> list[str]:
        stored = self._store.secrets()
        if stored is not self._stored:
            self._stored = stored
            self._all = sorted(filter(_looks_like_a_key, self._fixed | stored), key=len, reverse=True)
        return self._all


def _looks_like_a_key(key: str) -> bool:
    """A placeholder such as "none" is too common a word to take out of the conversation."""
    is_words = key.replace("-", "").isalpha()
    return len(key) >= 16 or (len(key) >= 8 and not is_words)


def _secrets_in(value: object) -> Iterator[str]:
    if not isinstance(value, dict):
        return
    for name, item in value.items():
        if name in _SECRET_FIELDS and isinstance(item, str):
            yield item
        else:
            yield from _secrets_in(item)
