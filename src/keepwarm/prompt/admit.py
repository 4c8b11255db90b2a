"""Decisions made once, as an entry is appended, so that what a provider would refuse never enters."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from keepwarm import regex
from keepwarm.prompt.entries import Call, Part, Thought
from keepwarm.prompt.head import Replay

WITHHELD = "[key withheld]"

_TAG = regex.lazy(r"<(?=\s*/?\s*system-reminder)", re.IGNORECASE)
_ESCAPED_TAG = regex.lazy(r"&lt;(?=\s*/?\s*system-reminder)", re.IGNORECASE)
# Codex declares apply_patch as taking plain text, so its models may send the patch with no JSON around it.
_BARE_PATCH = regex.lazy(r"\s*\*\*\* Begin Patch\n.*\n\*\*\* End Patch\s*", re.DOTALL)
_LONGEST_ID = 64


def clean(value: Any, secrets: Sequence[str] = ()) -> Any:
    """Make every string in a JSON value valid Unicode, and take the secrets out."""
    if isinstance(value, dict):
        return {clean(key): clean(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    if not value.isascii():
        # This also joins the halves of a pair that a stream delivered apart.
        value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    for secret in secrets:
        value = value.replace(secret, WITHHELD)
    return value


def disarm(text: str) -> str:
    """Keep foreign text from opening or closing a note."""
    return _TAG.sub("&lt;", text)


def rearm(text: str) -> str:
    """Undo `disarm`, for text that the model copies back into a file."""
    return _ESCAPED_TAG.sub("<", text)


def reply_parts(
    parts: Iterable[Part], replay: Replay, taken: Container[str], serial: int, secrets: Sequence[str]
) -> tuple[Part, ...]:
    """The parts of a reply as they will be sent back from now on. Empty if it said and did nothing."""
    kept: list[Part] = []
    received: set[Call] = set()
    ids: set[str] = set()
    for part in parts:
        part = replace(part, native=clean(part.native, secrets))
        if isinstance(part, Call):
            bare = Call(part.id, part.name, part.arguments)
            if part.id and bare in received:
                continue  # the same call, delivered twice
            received.add(bare)
            call = _checked(part, secrets)
            is_valid = 0 < len(call.id) <= _LONGEST_ID
            is_taken = call.id in taken or call.id in ids
            if is_taken or not is_valid:
                call = replace(call, id=f"call_kw{serial}_{len(kept)}")
            ids.add(call.id)
            kept.append(call)
        elif isinstance(part, Thought) or part.text.strip():
            kept.append(replace(part, text=clean(part.text, secrets)))
    kept = [part for part in kept if _is_replayed(part, replay, has_calls=bool(ids))]
    while kept and isinstance(kept[-1], Thought) and kept[-1].is_reasoning:
        kept.pop()  # reasoning that leads to nothing is refused
    return tuple(kept)


def _is_replayed(part: Part, replay: Replay, has_calls: bool) -> bool:
    if not isinstance(part, Thought) or not part.is_reasoning:
        return True
    if replay == "tool":
        # A server that left reasoning in the text has cached it as text.
        return has_calls or part.form == "inline"
    return replay == "always"


def _checked(call: Call, secrets: Sequence[str]) -> Call:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:_LONGEST_ID] or "unnamed"
    call = replace(call, id=clean(call.id), name=name, arguments=clean(call.arguments))
    if any(secret in call.arguments for secret in secrets):
        return replace(
            call, arguments="{}", fault="Not run: it held an API key that is in use. Refer to it by variable."
        )
    if not call.arguments.strip():
        return replace(call, arguments="{}")
    if name == "apply_patch" and _BARE_PATCH.fullmatch(call.arguments):
        return replace(call, arguments=msgspec.json.encode({"input": call.arguments}).decode())
    try:
        msgspec.json.decode(call.arguments, type=dict)
    except (msgspec.MsgspecError, RecursionError) as error:
        fault = (
            f"Not run: its arguments were not one complete JSON object ({error}). They ended with: "
            f"{call.arguments[-120:]}\nSend the call again; if it was cut off, in smaller parts."
        )
        return replace(call, arguments="{}", fault=fault)
    return call
