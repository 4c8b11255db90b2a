"""Writing what passed the proxy to a request log, without its credentials, and examining it."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

import httpx2

from keepwarm.doctor.case import Case
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.files import examine_file
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.proxy import Passed
from keepwarm.doctor.summary import of_misses
from keepwarm.errors import ConfigError
from keepwarm.private import open_for_append
from keepwarm.wire.blocks import ROUTES, Json, MalformedRequest, compact, dialect_at

_CREDENTIAL = re.compile(r"auth|(?<!routing-)(?<!idempotency-)key|token|secret|cookie|password|^sig", re.IGNORECASE)
_IN_BODY = re.compile(r'("(?:api[-_]?key|x-api-key|authorization(?:_token)?)":")((?:[^"\\]|\\.)*)', re.IGNORECASE)
_SHORTEST_SECRET = 12  # characters; anything shorter is a placeholder, and would match ordinary words


class Recorder:
    """An existing log is read first, so that its conversations go on. `tell` gets each miss, in words."""

    def __init__(self, path: Path, case: Case, lifetime: float | None, tell: Callable[[str], None]) -> None:
        self._path, self._tell = path, tell
        self._secrets: set[str] = set()
        begun = path.is_file() and path.stat().st_size > 0
        if begun and not _is_ours(path):
            raise ConfigError(f"{path} exists, and `keepwarm watch` did not write it. Choose another with --log.")
        self._examiner = examine_file(path, case, lifetime) if begun else Examiner(case, lifetime)
        try:
            self._file = open(open_for_append(path), "ab", buffering=0)  # noqa: SIM115  until `close`
            if S_ISREG(os.fstat(self._file.fileno()).st_mode):
                path.chmod(0o600)
        except OSError as error:
            raise ConfigError(f"Cannot write the log {path}: {error.strerror}. Choose another with --log.") from None
        self._torn = begun and not os.pread(self._file.fileno(), 1, path.stat().st_size - 1).endswith(b"\n")

    def close(self) -> None:
        self._file.close()

    def record(self, passed: Passed) -> None:
        """Whatever goes wrong here, the agent's traffic is not disturbed."""
        dialect = dialect_at(passed.url.path)
        if dialect is None or not passed.body:
            return
        self._secrets.update(_secrets(passed))
        try:
            line = self._line(passed, next(route for route, spoken in ROUTES.items() if spoken == dialect))
            logged = Logged.of(json.loads(line))
        except (ValueError, RecursionError, httpx2.DecodingError, MalformedRequest):
            self._tell("A request was passed on but not recorded: its body cannot be read.")
            return
        try:
            data = b"\n" * self._torn + line.encode(errors="backslashreplace") + b"\n"
            self._torn = self._file.write(data) < len(data)
        except OSError as error:
            self._tell(f"Cannot write to {self._path}: {error.strerror}. Requests are still passed on.")
        try:
            if miss := self._examiner.examine(logged):
                self._tell(of_misses([miss]))
        except ConfigError as error:  # a model's own table is read only when that model is first seen
            self._tell(f"A request was recorded but not examined. {error}")

    def _line(self, passed: Passed, route: str) -> str:
        record = {
            "time": round(passed.time, 3),
            "request": json.loads(_decoded(passed.headers, passed.body)),
            "usage": _usage(passed),
            "path": route,
            "status": passed.status,
            "source": passed.headers.get("x-cache-source"),
            "break": passed.headers.get("x-cache-break"),
        }
        # An agent may have read its own key from a file. The mask keeps the length, and so every offset.
        line = _IN_BODY.sub(lambda found: found[1] + "*" * len(found[2]), compact(record))
        for secret in sorted(self._secrets, key=len, reverse=True):
            line = line.replace(compact(secret)[1:-1], "*" * len(secret))
        return line


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8) == b'{"time":'


def _secrets(passed: Passed) -> Iterator[str]:
    for name, value in (*passed.headers.multi_items(), *passed.url.params.multi_items()):
        if _CREDENTIAL.search(name):
            yield from (word for word in re.split(r"[\s;=]+", value) if len(word) >= _SHORTEST_SECRET)


def _decoded(headers: httpx2.Headers, data: bytes) -> bytes:
    return httpx2.Response(200, headers={"content-encoding": headers.get("content-encoding", "")}, content=data).content


def _usage(passed: Passed) -> Json | None:
    """As the provider sent it. In a stream, later counts replace earlier ones."""
    usage: Json = {}
    with suppress(httpx2.DecodingError):
        reply = _decoded(passed.reply_headers, b"".join(passed.reply))
        events = (line[5:] for line in reply.splitlines() if line.startswith(b"data:") and b'"usage"' in line)
        for event in [reply] if reply.lstrip().startswith(b"{") else events:
            with suppress(ValueError, AttributeError):
                found = json.loads(event)
                counts = (found.get("message") or found.get("response") or found).get("usage") or {}
                usage |= {key: value for key, value in counts.items() if value is not None or key not in usage}
    return usage or None
