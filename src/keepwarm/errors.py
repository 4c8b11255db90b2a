"""Expected failures. Each message gives the cause, then the remedy, and is shown without a traceback."""

from collections.abc import Iterable


class KeepwarmError(Exception):
    """Something failed that the user, or the model, can act on."""


class ConfigError(KeepwarmError):
    """Wrong usage or settings."""


class ToolError(KeepwarmError):
    """A tool call failed. The message goes to the model as the call's result."""


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that suggests what was meant, with a space before it; empty if nothing is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {close[0]!r}?" if close else ""
