"""Writing what passed the proxy to a request log, without its credentials, and examining it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from stat import S_ISREG

import httpx2

from keepwarm.doctor import credentials
from keepwarm.doctor.diagnosis import Diagnosis, MissGroup
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.files import examine_file
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.proxy import PLAIN_BODIES, Passed
from keepwarm.doctor.summary import of_group
from keepwarm.errors import ConfigError
from keepwarm.private import open_for_append
from keepwarm.wire.blocks import ROUTES, Json, MalformedRequest, compact, dialect_at
from keepwarm.wire.replies import usage_in


class Recorder:
    """An existing log is read first, so that its conversations go on. `tell` gets each miss, in words."""

    def __init__(self, path: Path, diagnosis: Diagnosis, lifetime: float | None, tell: Callable[[str], None]) -> None:
        self.unrecorded = 0
        self._path = path
        self._tell = tell
        self._secrets: set[str] = set()
        begun = path.is_file() and path.stat().st_size > 0
        if begun and not _is_ours(path):
            raise ConfigError(f"{path} exists, and `keepwarm watch` did not write it. Choose another with --log.")
        self._examiner = examine_file(path, diagnosis, lifetime) if begun else Examiner(diagnosis, lifetime)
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
        self._secrets |= credentials.in_headers([*passed.headers.multi_items(), *passed.url.params.multi_items()])
        try:
            line = self._line(passed, next(route for route, spoken in ROUTES.items() if spoken == dialect))
            logged = Logged.of(json.loads(line))
        except (ValueError, RecursionError, httpx2.DecodingError, MalformedRequest):
            self.unrecorded += 1
            self._tell(f"A request was passed on but not recorded: {_fault(passed)}.")
            return
        try:
            data = line.encode(errors="backslashreplace") + b"\n"
            if self._torn:
                data = b"\n" + data
            self._torn = self._file.write(data) < len(data)
        except OSError as error:
            self._tell(f"Cannot write to {self._path}: {error.strerror}. Requests are still passed on.")
        try:
            if miss := self._examiner.examine(logged):
                self._tell(of_group(MissGroup([miss])))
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
        return credentials.masked_json(compact(record), self._secrets)


def _fault(passed: Passed) -> str:
    if passed.headers.get("content-encoding") == "zstd":
        return f"its body is compressed with zstd. If this is Codex, start it with -c {PLAIN_BODIES}"
    return "its body cannot be read"


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8) == b'{"time":'


def _decoded(headers: httpx2.Headers, data: bytes) -> bytes:
    return httpx2.Response(200, headers={"content-encoding": headers.get("content-encoding", "")}, content=data).content


def _usage(passed: Passed) -> Json | None:
    try:
        return usage_in(_decoded(passed.reply_headers, b"".join(passed.reply)))
    except httpx2.DecodingError:
        return None
