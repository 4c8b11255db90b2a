"""Taking all logged text and all names out of a diagnosis, so that it can be shared.

Figures, times, causes and the names of agents and models stay.
"""

import re
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.diagnosis import Diagnosis, LeftOut
from keepwarm.doctor.findings import Miss, Row
from keepwarm.prompt.history import Cause
from keepwarm.store.records import Source
from keepwarm.wire.fields import ENVELOPE, FREE_FORM


class _Aliases:
    """Numbers in place of names."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._given = {"": ""}

    def __call__(self, name: str) -> str:
        return self._given.setdefault(name, f"{self._noun} {len(self._given)}")


def redact(diagnosis: Diagnosis, rows: Sequence[Row] = ()) -> None:
    """Changes the diagnosis and the rows."""
    project = _Aliases("project")
    session = _Aliases("session")
    file = _Aliases("file")
    for row in rows:
        row.project = project(row.project)
        row.session = session(row.session)
        row.source = _known_source(row.source)
        row.miss = _redacted_miss(row.miss, session) if row.miss else None
    diagnosis.misses[:] = [_redacted_miss(miss, session) for miss in diagnosis.misses]
    diagnosis.spending.rename("project", project)
    diagnosis.spending.rename("source", _known_source)
    diagnosis.advisor.advice[:] = map(_redacted_advice, diagnosis.advisor.advice)
    for tenant in (*diagnosis.context.largest(), *diagnosis.context.repeated()):
        tenant.about = tenant.path
    diagnosis.skipped_lines[:] = [replace(line, file=file(line.file)) for line in diagnosis.skipped_lines]
    diagnosis.left_out[:] = [LeftOut(file(each.name), "cannot be read") for each in diagnosis.left_out]


def _known_source(source: str) -> str:
    return source if source in get_args(Source) else "other"


def _redacted_miss(miss: Miss, session: _Aliases) -> Miss:
    is_own_word = miss.cause == "declared" and miss.detail not in get_args(Cause)
    return replace(
        miss,
        path=_without_own_keys(miss.path) if miss.path else None,
        detail="" if is_own_word else miss.detail,
        session=session(miss.session),
        lead="",
        before="",
        after="",
    )


def _redacted_advice(advice: Advice) -> Advice:
    name = _Aliases("file or command")
    return replace(advice, rent=tuple(replace(paid, name=name(paid.name)) for paid in advice.rent))


def _without_own_keys(path: str) -> str:
    kept = ""
    for step in re.findall(r"\[\d+]|\.?[^.\[]+|.", path):
        is_ours = re.fullmatch(r"\[\d+]", step) or step.removeprefix(".") in ENVELOPE
        if FREE_FORM.search(kept) or not is_ours:
            return f"{kept}…"
        kept += step
    return kept
