"""Other agents' transcripts. They hold each reply's counts, and those do not show which byte changed."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.doctor import unchanged
from keepwarm.doctor.case import Case
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.logged import long_share
from keepwarm.doctor.rates import rates
from keepwarm.prompt.usage import Usage
from keepwarm.wire.blocks import Json

_LIMITS = (
    "This is a transcript of {agent}. Its counts show how much was paid again, and when; a pause, a change of model "
    "and a compaction can be told. Which byte changed, and what fills the context, cannot: record with "
    "`keepwarm watch` for that. Requests that the agent leaves out of its transcript are not counted."
)


class _Reply(Struct, frozen=True):
    id: object  # lines with one id are of one request
    time: float | None
    model: str
    usage: Usage
    long: float = 0
    chain: str = ""  # names a subagent


class _Reader:
    """Follows one agent's lines, and keeps what they say about the next reply."""

    agent = ""

    def __init__(self) -> None:
        self.project = self.model = ""
        self.asked = self.compacted = False

    def read(self, line: Json) -> _Reply | None:
        raise NotImplementedError


class _ClaudeCode(_Reader):
    agent = "Claude Code"

    def read(self, line: Json) -> _Reply | None:
        self.project = line.get("cwd") or self.project
        self.compacted |= line.get("subtype") == "compact_boundary"
        if line.get("type") == "user" and not (line.get("isSidechain") or line.get("isMeta")):
            content = line["message"]["content"]
            self.asked |= isinstance(content, str) or all(part["type"] != "tool_result" for part in content)
        if line.get("type") != "assistant" or (message := line["message"])["model"] == "<synthetic>":
            return None
        usage, chain = message["usage"], str(line.get("agentId") or "side") if line.get("isSidechain") else ""
        identity = message.get("id") or line["uuid"], line.get("requestId") or line.get("requestRef")
        return _Reply(identity, _time(line), message["model"], Usage.parse(usage), long_share(usage, False), chain)


class _Codex(_Reader):
    agent = "Codex"

    def read(self, line: Json) -> _Reply | None:
        payload, kind = line["payload"], line["type"]
        if kind in ("session_meta", "turn_context"):
            self.project, self.model = payload.get("cwd") or self.project, payload.get("model") or self.model
        self.compacted |= kind == "compacted"
        self.asked |= kind == "event_msg" and payload["type"] in ("task_started", "user_message")
        if kind != "event_msg" or payload["type"] != "token_count" or not payload.get("info"):
            return None
        last = payload["info"]["last_token_usage"]
        if not last["input_tokens"]:  # a new estimate of the context, not a request
            return None
        written = last.get("cache_write_input_tokens")
        usage = _counts(last["input_tokens"], last["cached_input_tokens"], written, last["output_tokens"])
        # The same counts are repeated with each new rate limit; the running total tells requests apart.
        return _Reply(repr(payload["info"]["total_token_usage"]), _time(line), self.model, usage)


class _Pi(_Reader):
    agent = "pi"

    def read(self, line: Json) -> _Reply | None:
        self.project = line.get("cwd") or self.project
        self.compacted |= line["type"] in ("compaction", "branch_summary")
        message = line["message"] if line["type"] == "message" else {}
        self.asked |= message.get("role") == "user"
        if message.get("role") != "assistant":
            return None
        raw = message["usage"]
        read, written = raw["cacheRead"], raw["cacheWrite"]
        usage = _counts(raw["input"] + read + written, read, written, raw["output"])
        long = raw.get("cacheWrite1h", 0) / written if written else 0
        return _Reply(line.get("id") or line["timestamp"], _time(line), message["model"], usage, long)


def reader_for(line: Any) -> _Reader | None:
    """The reader for a transcript that has this line."""
    if not isinstance(line, dict) or "request" in line:
        return None
    if line.get("type") == "session_meta":
        return _Codex()
    if line.get("type") == "session" and "cwd" in line:
        return _Pi()
    return _ClaudeCode() if "sessionId" in line and "type" in line else None


def examine_transcript(reader: _Reader, lines: Iterable[tuple[int, Any]], case: Case, lifetime: float | None) -> None:
    case.note(_LIMITS.format(agent=reader.agent))
    last: dict[str, Row] = {}
    for request, (reply, asked, compacted) in enumerate(_requests(reader, lines, case)):
        parent, tariff = last.get(reply.chain), case.tariff(reply.model)
        row = Row(
            request=request,
            cold=parent is None,
            time=reply.time,
            model=reply.model,
            tariff=tariff,
            usage=reply.usage,
            cost=tariff.cost(reply.usage, reply.long, reply.time),
            long=reply.long if reply.usage.written or not parent else parent.long,
            idle=max(reply.time - parent.time, 0) if parent and parent.time and reply.time else None,
            opens_turn=asked,
            source="subagent" if reply.chain else "turn",
            project=str(reader.project),
            front_end=reader.agent,
        )
        last[reply.chain] = row
        case.add(replace(row, miss=_miss(parent, row, compacted, lifetime)) if parent else row)


def _requests(reader: _Reader, lines: Iterable[tuple[int, Any]], case: Case) -> Iterator[tuple[_Reply, bool, bool]]:
    """One for each request, with its final counts, however many lines repeat them."""
    found: dict[object, tuple[_Reply, bool, bool]] = {}
    for number, line in lines:
        try:
            reply = reader.read(line)
            if reply is None or not reply.usage.prompt:
                continue
            reply, earlier = replace(reply, model=str(reply.model)), found.get(reply.id)
        except (LookupError, TypeError, AttributeError, ValueError):
            case.skip(number, f"not a line of {reader.agent}")
            continue
        if earlier is None:
            found[reply.id] = reply, reader.asked, reader.compacted
            reader.asked = reader.compacted = False
        elif (reply.usage.output or 0) > (earlier[0].usage.output or 0):
            found[reply.id] = replace(earlier[0], usage=reply.usage), *earlier[1:]
    yield from found.values()


def _miss(parent: Row, row: Row, compacted: bool, lifetime: float | None) -> Miss | None:
    model, read = rates(row.model), row.usage.read
    owed = min(parent.usage.prompt or 0, row.usage.prompt or 0)
    if read is None or not unchanged.fell_short(owed, read, bool(parent.usage.read or parent.usage.written), model):
        return None
    if parent.model != row.model:
        miss = Miss(cause="model", culprit="model")
    elif compacted:
        miss = Miss(cause="declared", culprit="declared", detail="compact")
    else:
        lasts = model.profile.long_lifetime if parent.long else lifetime or model.profile.lifetime
        miss = unchanged.expired(row.idle, lasts) or Miss(cause="unknown", culprit="unknown")
    cost = row.tariff.premium(row.usage, owed - read, row.long, row.time)
    return replace(miss, request=row.request, parent=parent.request, tokens=owed - read, cost_usd=cost)


def _counts(prompt: int, read: int, written: int | None, output: int) -> Usage:
    details = {"cached_tokens": read, "cache_write_tokens": written}
    return Usage.parse({"prompt_tokens": prompt, "prompt_tokens_details": details, "completion_tokens": output})


def _time(line: Json) -> float | None:
    return datetime.fromisoformat(line["timestamp"]).timestamp() if "timestamp" in line else None
