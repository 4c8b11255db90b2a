"""Conversations in each dialect, and logs of them as a simulated provider meters them."""

import copy
import json

from keepwarm.bench.caches import simulator
from keepwarm.bench.caches.base import ReceivedPrompt
from keepwarm.bench.replies import RENDERINGS
from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.logged import Logged
from keepwarm.wire.blocks import blocks

DIALECTS = ("chat", "messages", "responses")
MODELS = {"chat": "deepseek-v4-pro", "messages": "claude-sonnet-4-5", "responses": "gpt-5.4"}
SYSTEM_PATH = {"chat": "messages[0].content", "messages": "system[0].text", "responses": "instructions"}
SYSTEM = "Du bist sorgfältig. 注意 🙂\n" + "".join(f"Rule {n}: keep the tests green.\n" for n in range(180))
MARKER = {"type": "ephemeral"}
NOON = 1_798_200_000


def output(step, task=""):
    return "".join(f"{task}{step}.{n} größe 文件 of the quick brown fox\n" for n in range(40))


def body(dialect, steps, task="Mend the café's till.", system=SYSTEM, tools=("read", "write"), **fields):
    """The request after `steps` calls. With Messages, the system text and the last block are marked."""
    made = {"model": MODELS[dialect], "tools": [_tool(dialect, name) for name in tools], **fields}
    items = [{"role": "user", "content": [{"type": "text", "text": task}] if dialect == "messages" else task}]
    for step in range(steps):
        items += _step(dialect, f"call_{step}", f"Step {step} → look.", {"path": f"ü{step}.py", "end": 9}, output(step))
    if dialect == "responses":
        return made | {"instructions": system, "input": items}
    if dialect == "chat":
        return made | {"messages": [{"role": "system", "content": system}, *items]}
    items[-1]["content"][-1]["cache_control"] = MARKER
    return made | {"system": [{"type": "text", "text": system, "cache_control": MARKER}], "messages": items}


def _tool(dialect, name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}, "end": {"type": "integer"}}}
    tool = {"name": name, "description": f"To {name} a filé."}
    if dialect == "messages":
        return tool | {"input_schema": schema}
    tool |= {"parameters": schema}
    return {"type": "function"} | ({"function": tool} if dialect == "chat" else tool)


def _step(dialect, call, text, arguments, result):
    thought, function = f"{text} Hmm…", {"name": "read", "arguments": json.dumps(arguments, ensure_ascii=False)}
    if dialect == "chat":
        calls = [{"id": call, "type": "function", "function": function}]
        reply = {"role": "assistant", "reasoning_content": thought, "content": text, "tool_calls": calls}
        return [reply, {"role": "tool", "tool_call_id": call, "content": result}]
    if dialect == "responses":
        return [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}], "encrypted_content": call},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]},
            {"type": "function_call", "call_id": call, **function},
            {"type": "function_call_output", "call_id": call, "output": result},
        ]
    parts = [
        {"type": "thinking", "thinking": thought, "signature": f"signed {call}"},
        {"type": "text", "text": text},
        {"type": "tool_use", "id": call, "name": "read", "input": arguments},
    ]
    answer = {"type": "tool_result", "tool_use_id": call, "content": result}
    return [{"role": "assistant", "content": parts}, {"role": "user", "content": [answer]}]


def history(made):
    return made["input" if "input" in made else "messages"]


def said(made, *texts):
    """A copy with more turns: the assistant's and the user's, alternately."""
    more = copy.deepcopy(made)
    history(more).extend({"role": ("assistant", "user")[n % 2], "content": text} for n, text in enumerate(texts))
    return more


def metered(dialect, bodies, times=None, cache="natural"):
    provider, lines = simulator(cache), []
    for made, time in zip(bodies, times or range(0, 10 * len(bodies), 10), strict=True):
        prompt = ReceivedPrompt(dialect, made, blocks(made, dialect), time)
        lines.append({"time": NOON + time, "request": made, "usage": RENDERINGS[dialect].counts(provider.read(prompt))})
        provider.store(prompt, [])
    return lines


def diagnosis(lines, **options):
    """What `doctor --json` prints for these lines."""
    found = Diagnosis()
    examiner = Examiner(found, **options)
    for line in lines:
        examiner.examine(Logged.of(line))
    return json.loads(summary.as_json(found))


def found(lines, *keys):
    return [tuple(miss[key] for key in keys or ("request", "cause")) for miss in diagnosis(lines)["misses"]]


def saved(path, lines):
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return path
