"""For the tests of any agent: assert that its requests only append."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.difference import carried, differences
from keepwarm.doctor.examine import Examiner
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.summary import of_group
from keepwarm.wire.blocks import MalformedRequest

__all__ = ["assert_append_only"]

Body = Mapping[str, Any] | str | bytes


def assert_append_only(bodies: Iterable[Body], *, interleaved: bool = False) -> None:
    """Fail, with the doctor's diagnosis, unless each request body extends the one before it. Markers may move.

    With `interleaved`, the bodies may be of several conversations, with retries, forks and side requests among them.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    requests = [_read(body, index) for index, body in enumerate(bodies)]
    if len(requests) < 2:
        raise AssertionError(f"Two request bodies are needed for a comparison, and there are {len(requests)}.")
    diagnosis = Diagnosis()
    diagnosis.misses.extend(_in_chains(requests) if interleaved else _in_a_row(requests, diagnosis))
    if diagnosis.misses:
        findings = "\n\n".join(map(of_group, diagnosis.groups()))
        raise AssertionError(f"The requests do not only append.\n\n{findings}")


def _read(body: Body, index: int) -> Logged:
    try:
        # Through JSON, as on the wire: tuples become lists.
        sent = body if isinstance(body, str | bytes) else json.dumps(dict(body))
        return Logged.of({"request": json.loads(sent)})
    except (ValueError, TypeError, MalformedRequest) as error:
        raise ValueError(f"Body {index} is no Chat Completions, Messages or Responses request: {error}.") from None


def _in_chains(requests: list[Logged]) -> Iterator[Miss]:
    misses = map(Examiner(Diagnosis()).examine, requests)
    return (miss for miss in misses if miss and miss.cause != "lookback")


def _in_a_row(requests: list[Logged], diagnosis: Diagnosis) -> Iterator[Miss]:
    for index, (old, new) in enumerate(pairwise(requests), 1):
        if change := next(differences(old.prompt, new.prompt), None):
            tokens = max(carried(old.prompt, new.prompt) - change.kept, 0)
            miss = replace(change.miss(), request=index, tokens=tokens, measured=False)
            yield replace(miss, cost_usd=new.premium(miss, diagnosis.tariff(new.prompt.model)))
