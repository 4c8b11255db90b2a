"""Logs of claude-trace, which hold whole requests with their headers. They are turned into a request log's records."""

import heapq
import json
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from keepwarm.doctor import credentials
from keepwarm.wire.blocks import Json, compact, dialect_at
from keepwarm.wire.replies import usage_in

# A line is written when its reply ends, so it is out of order only by the requests that were under way with it.
_MOST_WAITING = 128
_MOST_WAITING_SIZE = 64 << 20
_UNANSWERED = 499


class NumberedRecord(Struct, frozen=True, order=True):
    time: float
    line: int
    text: str  # a line of a request log

    @property
    def record(self) -> Any:
        return json.loads(self.text)


def recognises(line: dict[str, Any]) -> bool:
    request = line.get("request")
    return isinstance(request, dict) and "url" in request and ("body" in request or "response" in line)


def in_order(lines: Iterable[tuple[int, Any]]) -> Iterator[NumberedRecord]:
    """The requests to a model, in the order in which they were sent, without their credentials."""
    secrets: set[str] = set()
    waiting: list[NumberedRecord] = []
    size = 0
    for number, line in lines:
        if not (isinstance(line, dict) and recognises(line)):
            yield NumberedRecord(0, number, "null")  # which is skipped as no request
            continue
        request = line["request"]
        secrets |= credentials.in_headers((name, str(value)) for name, value in _object(request, "headers").items())
        if not dialect_at(str(request["url"])):
            continue  # a count of tokens, a sign-in or telemetry
        record = _record(request, _object(line, "response"))
        text = credentials.masked_json(compact(record), secrets)
        heapq.heappush(waiting, NumberedRecord(record["time"] or 0, number, text))
        size += len(text)
        while len(waiting) > _MOST_WAITING or size > _MOST_WAITING_SIZE:
            size -= len(waiting[0].text)
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _record(request: Json, response: Json) -> Json:
    usage = _object(response, "body").get("usage")
    if usage is None:
        usage = usage_in(str(response.get("body_raw")).encode(errors="replace"))
    time = request.get("timestamp")
    return {
        "time": time if isinstance(time, int | float) else None,
        "request": request.get("body"),
        "usage": usage,
        "path": request["url"],
        "status": response.get("status_code") if response else _UNANSWERED,
    }


def _object(owner: Json, key: str) -> Json:
    value = owner.get(key)
    return value if isinstance(value, dict) else {}
