"""A session in the Agent Trajectory Interchange Format (ATIF), which Harbor and its viewers read.

There is a step for the system text, for each message and note, for each reply with the results of its calls, and for
each declared change to the context. The totals also hold requests that have no step: summaries, renewals, subagents
and turns that were rewound. A count that is unknown is left out.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from keepwarm.agent.bill import Bill
from keepwarm.prompt.entries import Image, Json, Note, Reply, Result, User
from keepwarm.prompt.head import Head
from keepwarm.prompt.history import Rewrite
from keepwarm.store.records import Exchange
from keepwarm.store.session import StoredSession
from keepwarm.version import __version__

SCHEMA = "ATIF-v1.8"


def trajectory(session: StoredSession) -> Json:
    history = session.history
    steps = [{"step_id": number, **step} for number, step in enumerate(_steps(session), 1)]
    tools = [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in history.head.tools]
    bill = Bill.of(session.exchanges)
    return {
        "schema_version": SCHEMA,
        "session_id": session.id,
        "agent": {
            "name": "keepwarm",
            "version": __version__,
            "model_name": history.setup.model,
            "tool_definitions": tools,
        },
        "steps": steps,
        "final_metrics": _known(
            total_prompt_tokens=bill.usage.prompt,
            total_completion_tokens=bill.usage.output,
            total_cached_tokens=bill.usage.read,
            total_cost_usd=bill.cost,
            total_steps=len(steps),
            extra=_known(
                requests=bill.requests,
                cache_write_tokens=bill.usage.written,
                on_plan=bill.on_plan or None,
                charged_usd=bill.charged if bill.on_plan else None,
            ),
        ),
    }


def _steps(session: StoredSession) -> list[Json]:
    branch = session.history.branch
    results = {change.call: change for change in branch if isinstance(change, Result)}
    requests = _request_of_each_reply(session.exchanges)
    steps = [{"source": "system", "message": _system_text(session.header.head)}]
    setup = session.header.setup
    effort = setup.effort
    for change in branch:
        match change:
            case User(automatic=False):
                steps.append({"source": "user", "message": _with_images(change.text, change.images)})
            case Note(topic="effort"):
                effort = change.value or setup.effort
                steps.append({"source": "system", "message": change.text})
            case Note() | User():
                steps.append({"source": "system", "message": change.text})
            case Reply():
                steps.append(_reply(change, results, effort) | _request(requests.get(change.id)))
            case Rewrite():
                if change.setup:
                    setup = change.setup
                    effort = setup.effort
                steps.append(_rewrite(change))
    return steps


def _request_of_each_reply(exchanges: Sequence[Exchange]) -> dict[int, Exchange]:
    """By the reply's id: a reply is the node that follows the newest one that its request knew."""
    answered = [one for one in exchanges if one.is_step and not (one.interrupted or one.inherited)]
    return {exchange.known + 1: exchange for exchange in answered}


def _reply(reply: Reply, results: dict[str, Result], effort: str) -> Json:
    calls = [
        {"tool_call_id": call.id, "function_name": call.name, "arguments": json.loads(call.arguments)}
        for call in reply.calls
    ]
    observed = [_result(results[call.id]) for call in reply.calls if call.id in results]
    reasoning = "\n\n".join(thought.text for thought in reply.thoughts if thought.text)
    return _known(
        source="agent",
        message=reply.text,
        reasoning_effort=effort or None,
        reasoning_content=reasoning or None,
        tool_calls=calls or None,
        observation={"results": observed} if observed else None,
    )


def _result(result: Result) -> Json:
    return _known(
        source_call_id=result.call,
        content=_with_images(result.text, result.images),
        extra={"error": True} if result.error else None,
    )


def _request(exchange: Exchange | None) -> Json:
    if exchange is None:
        return {}
    usage = exchange.usage
    extra = _known(
        cache_write_tokens=usage.written, web_searches=exchange.searches or None, on_plan=exchange.on_plan or None
    )
    return {
        "timestamp": datetime.fromtimestamp(exchange.time, UTC).isoformat(),
        "model_name": exchange.model,
        "metrics": _known(
            prompt_tokens=usage.prompt,
            completion_tokens=usage.output,
            cached_tokens=usage.read,
            cost_usd=exchange.cost,
            extra=extra or None,
        ),
    }


def _rewrite(rewrite: Rewrite) -> Json:
    if rewrite.summary:
        message = rewrite.summary.text
    elif rewrite.head:
        message = _system_text(rewrite.head)
    else:
        message = f"The context changed: {rewrite.cause}."
    changed = {"cause": rewrite.cause, "replaced": len(rewrite.replaced), "dropped": len(rewrite.dropped)}
    return {"source": "system", "message": message, "extra": changed}


def _system_text(head: Head) -> str:
    return f"{head.static}\n\n{head.session}".strip()


def _with_images(text: str, images: Sequence[Image]) -> str:
    """ATIF refers to an image by the path of a file, and an export is one file."""
    return "\n".join([text, *(f"[{image.media_type}, not exported]" for image in images)])


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
