"""Why a request failed. This is the one classifier; its rules are in failures.toml."""

import json
import re
import time
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from keepwarm import regex
from keepwarm.dialects.errors import ErrorReport, read_error
from keepwarm.errors import KeepwarmError

Kind = Literal[
    "passing",  # may clear at once: ask again
    "busy",  # an overload or a rate limit: ask again, for some minutes
    "spent",  # a balance or a limit that no short wait will restore
    "overflow",  # too many tokens
    "oversized",  # too many bytes
    "refused",  # something in the conversation may be at fault
    "credentials",  # the key or the token was not accepted
    "final",
]
# What a refusal points at. It is only ever a guess.
Suspect = Literal["image", "reasoning", "search", "content", "roles", "length", "unknown"]

LONGEST_WAIT = 300  # seconds; a server that asks for more is not waited for
IN_STREAM = 200  # the status of an error that came after the reply had begun

_LONGEST_QUOTE = 600  # characters of the server's message
_LONGEST_READ = 20_000  # characters of it that are searched
_STATED_WINDOW = regex.lazy(
    r"> ?(\d+) maximum|maximum (?:context|prompt) length is (\d+)|context length \((\d+) tokens"
    r"|with (\d+) maximum context|limit:? (\d+), requested|maximum model length of (\d+)"
    r"|context limit: \d+ \+ \d+ > (\d+)|maximum number of tokens allowed \((\d+)\)"
    r"|(?:while limit is|exceeds the limit of|model token limit:|context length of only) (\d+)"
    r"|`max_new_tokens` must be <= (\d+)"
    r"|max size: (\d+) tokens|context window limit \((\d+)\)|input length should be \[1, (\d+)\]",
    re.IGNORECASE,
)
_SPAN = r"(\d+(?:\.\d+)?) ?(milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|h)(?![a-z])"
_STATED_WAIT = regex.lazy(
    r"(?:(?:try again|try|resets?|available)(?: in| after|-after:?)|wait(?: for)?) (?:about |~)?"
    rf"((?:{_SPAN},? ?(?:and )?)+)",
    re.IGNORECASE,
)
_REMEDIES = {
    402: "Add funds at the provider.",
    403: "Check that the key may use this model.",
    404: "Check the model's name and base_url.",
}


class ProviderError(KeepwarmError):
    def __init__(
        self,
        message: str,
        kind: Kind,
        *,
        status: int | None = None,
        suspect: Suspect = "unknown",
        wait: float | None = None,
        window: int | None = None,
        remedy: str = "",
    ) -> None:
        super().__init__(f"{message} {remedy}".strip())
        self.cause = message  # without the remedy
        self.kind = kind
        self.status = status
        self.suspect = suspect
        self.wait = wait  # seconds, as the server asked
        self.window = window  # tokens, as the server stated

    @property
    def unavailable(self) -> bool:
        """Whether the model is overloaded or at its limit, so that another might take the same conversation."""
        return self.kind in ("busy", "spent") or self.status == 503

    @property
    def may_be_the_request(self) -> bool:
        """Whether a server that keeps failing so may be tripping over something in the conversation."""
        return self.kind == "passing" and (self.status == 500 or self.suspect != "unknown")


class _FailureRule(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind
    suspect: Suspect = "unknown"
    statuses: tuple[int, ...] = ()
    codes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    remedy: str = ""  # in place of the usual one for its kind and status

    def fits(self, status: int, report: ErrorReport) -> bool:
        if self.statuses and status not in self.statuses:
            return False
        if self.codes and report.codes.isdisjoint(self.codes):
            return False
        text = f"{report.message} {report.details}"[:_LONGEST_READ]
        return not self.words or any(re.search(pattern, text, re.IGNORECASE) for pattern in self.words)


@cache
def _rules() -> tuple[_FailureRule, ...]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return msgspec.convert(table["rules"], tuple[_FailureRule, ...])


def from_response(who: str, status: int, headers: Mapping[str, str], body: str) -> ProviderError:
    report = _report(body)
    if status == IN_STREAM and report.status:
        status = report.status
    wait = _wait_in_headers(headers)
    if wait is None:
        wait = _wait_in_words(report)
    rule = _rule_for(status, report, wait)

    kind = rule.kind
    advice = headers.get("x-should-retry")
    if kind in ("passing", "busy") and advice == "false":
        kind = "spent" if kind == "busy" else "final"
    elif kind in ("refused", "final") and advice == "true":
        kind = "passing"

    remedy = rule.remedy or _remedy(kind, status)
    if kind in ("passing", "busy") and wait is not None and wait > LONGEST_WAIT:
        kind = "spent"
        remedy = f"It asks for a wait of {wait / 60:,.0f} minutes; try again then."

    answer = "with an error" if status == IN_STREAM else status
    quote = report.message[:_LONGEST_QUOTE].rstrip(". ") or "no reason given"
    if kind == "final" and report.field not in quote:
        quote += f" (the field {report.field[:_LONGEST_QUOTE]})"
    message = f"{who} answered {answer}: {quote}."
    window = _window(report)
    return ProviderError(message, kind, status=status, suspect=rule.suspect, wait=wait, window=window, remedy=remedy)


def _rule_for(status: int, report: ErrorReport, wait: float | None) -> _FailureRule:
    for rule in _rules():
        if not rule.fits(status, report):
            continue
        # A server that says when to come back outranks words that sound final. A day's quota is the exception:
        # Gemini names a wait of seconds for that too.
        sounds_final = rule.kind == "spent" and bool(rule.words)
        if sounds_final and wait is not None and not report.daily:
            return _FailureRule("busy")
        return rule
    return _FailureRule("passing" if status >= 500 else "final")


def _remedy(kind: Kind, status: int) -> str:
    if kind == "spent":
        return _REMEDIES[402] if status == 402 else "Check the account's balance and limits."
    if 300 <= status < 400:
        return "Check base_url."
    if kind == "credentials":
        return "Check the API key."
    return _REMEDIES.get(status, "") if kind == "final" else ""


def _report(body: str) -> ErrorReport:
    try:
        return read_error(json.loads(body))
    except (ValueError, RecursionError):
        pass
    if not body.lstrip().startswith("<"):
        return ErrorReport(" ".join(body.split()))
    title = re.search(r"<(?:title|h1)[^>]*>([^<]+)", body[:_LONGEST_READ], re.IGNORECASE)
    named = f" ({' '.join(title[1].split())})" if title else ""
    return ErrorReport(f"an HTML page{named} rather than the API's reply; check base_url and any proxy")


def _window(report: ErrorReport) -> int | None:
    stated = _STATED_WINDOW.search(report.message[:_LONGEST_QUOTE])
    if stated:
        return int(next(filter(None, stated.groups())))
    return report.window


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if "retry-after" not in headers:
        return None

    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers["retry-after"])
    return max(mktime_tz(date) - time.time(), 0) if date else None


def _wait_in_words(report: ErrorReport) -> float | None:
    """Reads "try again in 9m38.016s", "retry after 20 seconds" and the like."""
    stated = _STATED_WAIT.search(report.message[:_LONGEST_READ])
    spans = re.findall(_SPAN, (stated[1] if stated else report.delay).lower())
    if not spans:
        return None
    return sum(float(number) * _seconds_in(unit) for number, unit in spans)


def _seconds_in(unit: str) -> float:
    if unit == "ms" or unit.startswith("milli"):
        return 0.001
    return {"s": 1, "m": 60, "h": 3600}[unit[0]]
