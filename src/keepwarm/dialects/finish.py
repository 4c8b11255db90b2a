"""Why a reply ended. Compatible servers add reasons of their own to each dialect, so one table reads them all."""

from keepwarm import regex
from keepwarm.dialects.base import Stop, StreamError

_STOPS: dict[str, Stop] = {
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_length": "window",
    "model_context_window_exceeded": "window",
    "pause_turn": "paused",
}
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
