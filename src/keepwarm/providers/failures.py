"""What a provider's refusal means: wait and ask again, make room, or stop."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from keepwarm.errors import KeepwarmError

Kind = Literal["passing", "overflow", "refused", "final"]

LONGEST_WAIT = 300  # seconds; a server that asks for more ends the run

_OVERFLOW = (
    r"prompt is too long|context.length.exceeded|exceeds? the (available )?context|maximum context length"
    r"|input token count.*exceeds|range of input length|exceeded model token limit|exceed_context_size"
    r"|longer than the model's context|context.window.exceeded|exceed context limit|request_too_large"
)
_WINDOW = r'"n_ctx": ?(\d+)|> ?(\d+) maximum|maximum context length is (\d+)|context length \((\d+) tokens'
# "Quota" alone is not enough: some providers use the word for a limit of a minute.
_SPENT = r"(insufficient|exceeded_current)_quota|balance|credits?\b|spend(ing)?[ _-](cap|limit)|usage limits?|PerDay"
_WRONG = r"invalid_request|authentication|permission|invalid_api_key|not_found|invalid_prompt"
_REMEDIES = {
    401: "Check the API key.",
    402: "Add funds at the provider.",
    403: "Check that the key may use this model.",
    404: "Check the model's name and base_url.",
}


class ProviderError(KeepwarmError):
    def __init__(self, message: str, kind: Kind, *, wait: float | None = None, window: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait  # as the server asked
        self.window = window  # as the server stated it


def from_response(who: str, status: int, headers: Mapping[str, str], body: str) -> ProviderError:
    """`status` is 200 for an error inside a stream."""
    try:
        words, code = _words(json.loads(body))
    except (ValueError, RecursionError):
        words, code = _page(body), None
    status = code if status == 200 and code else status
    words = words[:600].rstrip(". ") or "no reason given"
    message = f"{who} answered {'with an error' if status == 200 else status}: {words}."
    wait, advice = _wait(headers, body), headers.get("x-should-retry")
    if status == 413 or (status != 429 and re.search(_OVERFLOW, body, re.IGNORECASE)):
        stated = re.search(_WINDOW, body)
        return ProviderError(message, "overflow", window=int(max(stated.groups(""))) if stated else None)
    if wait is not None and wait > LONGEST_WAIT:
        return ProviderError(f"{message} It asks for a wait of {wait / 60:,.0f} minutes; try again then.", "final")
    spent = re.search(_SPENT, body, re.IGNORECASE) or "exceeded your current quota" in body
    if spent and wait is None and status < 500:
        return ProviderError(f"{message} Check the account's balance and limits.", "final")
    passing = status in (408, 409, 429) or status >= 500 or (status == 200 and not re.search(_WRONG, body))
    if advice == "true" or (passing and advice != "false"):
        return ProviderError(message, "passing", wait=wait)
    remedy = "Check base_url." if 300 <= status < 400 else _REMEDIES.get(status, "")
    return ProviderError(f"{message} {remedy}".strip(), "refused" if status in (200, 400, 422) else "final")


def _words(payload: Any) -> tuple[str, int | None]:
    """The server's own message, and the status that it names, from any of the shapes in use."""
    if isinstance(payload, list) and payload:
        return _words(payload[0])
    if not isinstance(payload, dict):
        return str(payload), None
    if payload.get("error"):
        return _words(payload["error"])
    code, more = payload.get("code"), payload.get("metadata")
    words = str(payload.get("message") or payload.get("detail") or json.dumps(payload))
    if isinstance(more, dict) and more.get("raw"):
        words += f" ({more['raw']})"
    return words, code if isinstance(code, int) and 400 <= code < 600 else None


def _page(body: str) -> str:
    if not body.lstrip().startswith("<"):
        return " ".join(body.split())
    title = re.search(r"<(?:title|h1)[^>]*>([^<]+)", body[:20_000], re.IGNORECASE)
    named = f" ({' '.join(title[1].split())})" if title else ""
    return f"an HTML page{named} rather than the API's reply; check base_url and any proxy"


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if "retry-after" not in headers:
        stated = re.search(r'(?:retry in |"retryDelay": ?")(\d+(?:\.\d+)?)s', body)
        return float(stated[1]) if stated and "PerDay" not in body else None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers["retry-after"])
    return max(mktime_tz(date) - time.time(), 0) if date else None
