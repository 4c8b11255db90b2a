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
    close = similar(word, known, likeness)
    return f" Did you mean {close[0]!r}?" if close else ""


def similar(word: str, known: Iterable[str], likeness: float) -> list[str]:
    """Up to three known words, the closest first. `likeness` runs from 0 to 1."""
    from rapidfuzz import fuzz, process

    found = process.extract(word, sorted(known), scorer=fuzz.ratio, limit=3, score_cutoff=100 * likeness)
    return [choice for choice, _score, _index in found]


def innermost(error: BaseException) -> BaseException:
    """The first error in a group, however deeply it is wrapped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
