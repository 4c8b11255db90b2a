"""An error's body in one form, from any of the shapes that servers use."""

import json
from typing import Any

from msgspec import Struct


class ErrorReport(Struct, frozen=True):
    message: str
    codes: frozenset[str] = frozenset()  # its code, type and named status, in lower case
    status: int | None = None  # the HTTP status that it names
    details: str = ""  # more to search, but not to show
    delay: str = ""  # the wait that it asks for, as in "3s"
    daily: bool = False  # the quota that ran out is a day's
    window: int | None = None
    field: str = ""  # of the request, which it objects to


def read_error(payload: Any) -> ErrorReport:
    if isinstance(payload, list) and payload:
        return read_error(payload[0])
    if not isinstance(payload, dict):
        return ErrorReport(str(payload))
    inner = payload.get("error")
    if inner and isinstance(inner, dict | list):
        return read_error(inner)

    said = payload.get("message") or payload.get("Message") or inner or payload.get("detail")
    message = str(said or json.dumps(payload))
    metadata = payload.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        message += f" ({metadata['raw']})"  # what a gateway's upstream said

    details = payload.get("details")
    listed = [item for item in (details if isinstance(details, list) else [details]) if isinstance(item, dict)]
    labels = [payload[name] for name in ("code", "type", "status", "status_code", "error_code") if payload.get(name)]
    labels += [item[name] for item in listed for name in ("error_code", "reason") if item.get(name)]
    statuses = [int(label) for label in map(str, labels) if label.isdecimal() and len(label) == 3]
    details_text = json.dumps(details) if details else ""
    window = payload.get("n_ctx")
    return ErrorReport(
        message=message,
        codes=frozenset(str(label).lower() for label in labels),
        status=next((status for status in statuses if 400 <= status < 600), None),
        details=details_text,
        delay=next((str(item["retryDelay"]) for item in listed if "retryDelay" in item), _retry_after(payload)),
        daily="PerDay" in message + details_text,
        window=window if isinstance(window, int) and window > 0 else None,
        field=str(payload.get("param") or ""),
    )


def _retry_after(payload: dict[str, Any]) -> str:
    metadata = payload.get("metadata")
    fields = payload | metadata if isinstance(metadata, dict) else payload
    seconds = fields.get("retry_after") or fields.get("retry_after_seconds")
    return f"{seconds}s" if isinstance(seconds, int | float) else ""
