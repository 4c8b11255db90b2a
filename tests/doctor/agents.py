"""Small transcripts in the form of each agent, and what the doctor makes of them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from doctor.logs import NOON, saved

from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.files import examine_file

SONNET = "claude-sonnet-4-5"  # $3 for a million tokens, $0.30 read, $3.75 written, $6 for an hour, $15 output


def stamp(seconds):
    return datetime.fromtimestamp(NOON + seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def written(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    return saved(path, lines)


def examined(path, lines=None):
    """What `doctor --json` prints."""
    if lines is not None:
        written(path, lines)
    diagnosis = Diagnosis()
    examine_file(path, diagnosis)
    return json.loads(summary.as_json(diagnosis))


def totals(result):
    return result["requests"], result["usage"]["prompt"], result["usage"]["output"]


def causes(result):
    return [(miss["request"], miss["cause"]) for miss in result["misses"]]


def claude(kind, name, parent, at=0, **fields):
    line = {"type": kind, "uuid": name, "parentUuid": parent, "sessionId": "s", "isSidechain": False}
    return line | {"cwd": "/shop", "timestamp": stamp(at)} | fields


def claude_user(name, parent, content="Go on.", **fields):
    return claude("user", name, parent, message={"role": "user", "content": content}, **fields)


def claude_usage(prompt, read, output=10, long=False):
    lifetimes = {"ephemeral_1h_input_tokens" if long else "ephemeral_5m_input_tokens": prompt - read}
    counts = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": prompt - read}
    return counts | {"output_tokens": output, "cache_creation": lifetimes}


def claude_reply(name, parent, prompt, read, at=0, output=10, model=SONNET, long=False, content=(), **fields):
    usage = claude_usage(prompt, read, output, long)
    message = {"id": f"msg_{name}", "model": model, "usage": usage, "content": list(content)}
    return claude("assistant", name, parent, at, message=message, requestId=f"req_{name}", **fields)


def claude_session(steps, name="s", head=5_000, growth=1_000, long=False, call=None, start=0):
    """A step is the pause before it, in seconds. The cache is lost after its lifetime. `call` gives a step's call."""
    lines = [claude_user(f"{name}u", None)]
    prompt, read, at = head, 0, start
    for step, pause in enumerate(steps):
        at += pause
        if pause > (3600 if long else 300):
            read = 0
        tool, arguments = call(step) if call else ("Bash", {"command": "true"})
        use = {"type": "tool_use", "id": f"call_{step}", "name": tool, "input": arguments}
        lines.append(claude_reply(f"{name}{step}", lines[-1]["uuid"], prompt, read, at, long=long, content=[use]))
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "x" * int(3.5 * (growth - 20))}
        lines.append(claude_user(f"{name}r{step}", f"{name}{step}", [result]))
        prompt, read = prompt + growth, prompt
    return lines


def codex(kind, at, **payload):
    return {"timestamp": stamp(at), "type": kind, "payload": payload}


def codex_start(at=0, name="one", **fields):
    return [codex("session_meta", at, id=name, cwd="/shop", **fields), codex("turn_context", at, model="gpt-5.4")]


def codex_count(at, prompt, read, total):
    last = {"input_tokens": prompt, "cached_input_tokens": read, "output_tokens": 10, "reasoning_output_tokens": 4}
    info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total, "output_tokens": total // 1000}}
    return codex("event_msg", at, type="token_count", info=info)


def pi_start(at=0, **fields):
    return {"type": "session", "id": f"session-{at}", "cwd": "/shop", "timestamp": stamp(at)} | fields


def pi_usage(prompt, read, output=10):
    return {"input": 0, "cacheRead": read, "cacheWrite": prompt - read, "output": output}


def pi_reply(at, prompt, read, output=10, **fields):
    message = {"role": "assistant", "model": SONNET, "usage": pi_usage(prompt, read, output), "content": []}
    return {"type": "message", "timestamp": stamp(at), "message": message} | fields


GEMINI_START = {"sessionId": "g", "projectHash": "abc", "startTime": stamp(0)}


def gemini_reply(name, prompt, read, at=0):
    tokens = {"input": prompt, "cached": read, "output": 10, "thoughts": 5, "tool": 0, "total": prompt + 15}
    return {"id": name, "timestamp": stamp(at), "type": "gemini", "model": "gemini-4-argon", "tokens": tokens}


def opencode_reply(name, prompt, read, at=0, **fields):
    tokens = {"input": 100, "output": 10, "reasoning": 5, "cache": {"read": read, "write": prompt - read - 100}}
    info = {"id": name, "role": "assistant", "modelID": SONNET, "time": {"created": (NOON + at) * 1000}}
    return {"info": info | {"tokens": tokens} | fields, "parts": [{"type": "step-finish", "tokens": tokens}]}


def opencode_database(path, sessions, journal="wal"):
    """`sessions` gives each one's time of creation and its messages."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"PRAGMA journal_mode = {journal}")
        database.execute("CREATE TABLE session (id, parent_id, directory, title, time_created)")
        database.execute("CREATE TABLE message (id, session_id, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for name, (created, messages) in sessions.items():
            database.execute("INSERT INTO session VALUES (?, NULL, '/shop', '', ?)", [name, (NOON + created) * 1000])
            for message in messages:
                key = f"{name}-{message['info']['id']}"
                database.execute("INSERT INTO message VALUES (?, ?, ?)", [key, name, json.dumps(message["info"])])
                database.execute("INSERT INTO part VALUES (?, ?, ?)", [key, key, json.dumps(message["parts"][0])])
    return path
