"""Why a reply ended. Compatible servers add reasons of their own to each dialect, so one table reads them all."""

from msgspec.structs import replace

from keepwarm import regex
from keepwarm.dialects import tags
from keepwarm.dialects.base import Completion, Stop, StreamError
from keepwarm.prompt.entries import Call

_STOPS: dict[str, Stop] = {
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_length": "window",
    "model_context_window_exceeded": "window",
    "pause_turn": "paused",
}
_CUT_CALL = "Not run: the reply was cut off at this call, so it may be incomplete. Send it again; if long, in parts."
_FOR_CALLS = ("tool_calls", "tool_use", "function_call")
_REFUSED = regex.lazy("content.filter|refusal|sensitive|safety|recitation|prohibited|blocklist|guardrail|spii|moderat")
_FAILED = regex.lazy("error|fail|abort|cancel|interrupt|time.?out|malformed|insufficient|unexpected|overload")


def stop_for(reason: str) -> Stop:
    """Raises StreamError if the reason says that the reply failed."""
    lowered = reason.lower()
    if _REFUSED.search(lowered):
        return "refusal"
    if _FAILED.search(lowered):
        raise StreamError({"error": {"message": f"the reply ended with {reason}"}})
    return _STOPS.get(lowered, "done")


def checked(completion: Completion, reason: str = "") -> Completion:
    """Notices a call that the server left in the text, announced and lost, or cut off."""
    parts = completion.parts
    if completion.stop in ("length", "window") and parts and isinstance(parts[-1], Call):
        # Some servers close the JSON of such a call, so that half a file or half a command looks whole.
        return replace(completion, parts=(*parts[:-1], replace(parts[-1], fault=_CUT_CALL)))
    if completion.stop != "done" or any(isinstance(part, Call) for part in parts):
        return completion
    if tags.holds_a_call(completion.shown):
        return replace(completion, stop="unparsed")
    return replace(completion, lost_call=reason in _FOR_CALLS)
