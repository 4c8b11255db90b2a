"""The stubs that stand for folded results and arguments. Each names the reference by which `recall` opens it.

[201-line read output, app.py lines 1-200: recall(5)]
[34-line shell error, exit 1, "2 failed, 41 passed": recall(9)]
{"path": "app.py", "folded": "recall(12)"}
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Call, Entry, Reply, Result
from keepwarm.prompt.history import History
from keepwarm.prompt.tokens import estimate

_BULKY = 40  # characters in one argument
_NAMING = ("path", "file_path", "filePath", "command", "cmd", "then", "name", "url", "pattern")  # say what the call was
_BULKY_NAMING = 160
_LEAST_GAIN = 8  # tokens that the stub of one text must save, to be worth the detail that it hides


class _Pair(Struct, frozen=True):
    """A call and its result."""

    call: Call
    result: Result


def in_place_of(
    history: History, entries: Sequence[Entry], results: Iterable[Result], least_gain: int = 0
) -> dict[int, Entry]:
    """The entries that change if these results and their calls are folded, by id.

    A call and its result are left alone where stubs would save under `least_gain` tokens.
    """
    chosen = {result.call: result for result in results}
    changed: dict[int, Entry] = {}
    for reply in entries:
        if not isinstance(reply, Reply):
            continue
        parts = list(reply.parts)
        for index, call in enumerate(parts):
            if not isinstance(call, Call) or call.id not in chosen:
                continue
            whole = _Pair(call, chosen[call.id])
            short = _stubbed(history, whole)
            # A pointer goes with the text that it points at, however small it is.
            dangles = any(need in changed for need in whole.result.needs)
            if short and (dangles or not least_gain or _gain(whole, short) >= least_gain):
                parts[index] = short.call
                changed[whole.result.id] = short.result
        if tuple(parts) != reply.parts:
            changed[reply.id] = replace(reply, parts=tuple(parts))
    return changed


def text_for(history: History, result: Result) -> str:
    """It describes the result as it first was, whatever an earlier fold has made of it."""
    original = history.node(result.id)
    assert isinstance(original, Result)
    lines = original.text.count("\n") + 1
    kind = "error" if original.error else "output"
    what = "image" if original.images else f"{lines}-line {history.call_of(result).name} {kind}"
    gist = f", {original.gist}" if original.gist else ""
    return f"[{what}{gist}: recall({result.id})]"


def _stubbed(history: History, whole: _Pair) -> _Pair | None:
    """None if neither half is worth a stub."""
    call, result = whole.call, whole.result
    arguments = _short_arguments(call.arguments, result.id)
    if arguments is not None:
        call = replace(call, arguments=arguments)
    stub = replace(result, text=text_for(history, result), images=(), needs=(), folded=True)
    if _worth_a_stub(result, stub):
        return _Pair(call, stub)
    return None if arguments is None else _Pair(call, replace(result, folded=True))


def _worth_a_stub(result: Result, stub: Result) -> bool:
    if result.needs:
        return True
    is_plain_edit = result.seen is not None and bool(result.seen.edited) and not result.gist
    if is_plain_edit:
        return False  # it says where the edit was
    return result.tokens - stub.tokens >= _LEAST_GAIN


def _gain(whole: _Pair, short: _Pair) -> int:
    arguments = _arguments_gain(whole.call.arguments, short.call.arguments)
    return arguments + whole.result.tokens - short.result.tokens


@lru_cache(maxsize=4096)
def _arguments_gain(whole: str, short: str) -> int:
    return estimate(whole) - estimate(short)


@lru_cache(maxsize=4096)
def _short_arguments(arguments: str, ref: int) -> str | None:
    """The bulky arguments give way to one that no tool takes, so a model that imitates a stub writes nothing."""
    if len(arguments) < _BULKY:
        return None
    given = msgspec.json.decode(arguments)
    short = {key: value for key, value in given.items() if not _is_bulky(key, value)}
    if len(short) == len(given):
        return None
    if not short:
        key, value = next(iter(given.items()))
        first_line = str(value)[:60].split("\n")[0]
        short = {key: f"{first_line}…"}
    stub = msgspec.json.encode(short | {"folded": f"recall({ref})"}).decode()
    return stub if _arguments_gain(arguments, stub) >= _LEAST_GAIN else None


def _is_bulky(key: str, value: object) -> bool:
    return len(str(value)) >= (_BULKY_NAMING if key in _NAMING else _BULKY)
