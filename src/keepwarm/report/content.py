"""All that a page shows, gathered from a diagnosis."""

from collections.abc import Sequence

from msgspec import Struct

from keepwarm.doctor import summary
from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.context import Tenant
from keepwarm.doctor.diagnosis import Diagnosis, MissGroup
from keepwarm.doctor.findings import Row
from keepwarm.doctor.spending import Subtotal

HEADINGS = {
    "agent": "Agent",
    "project": "Project",
    "model": "Model",
    "week": "Week of",
    "source": "Purpose",
    "front_end": "Front end",
}


class Finding(Struct, frozen=True):
    group: MissGroup
    remedy: str


class PageContent(Struct, frozen=True, kw_only=True):
    title: str
    rows: Sequence[Row]  # in order of time, if all have one
    sessions: int
    total: Subtotal
    breakdowns: dict[str, dict[str, Subtotal]]  # by the keys of HEADINGS
    findings: list[Finding]
    advice: list[Advice]
    other_lifetimes: dict[str, float]
    largest: list[Tenant]
    repeated: list[Tenant]
    held: int  # tokens of all prompts, estimated as the tenants' are
    remarks: list[str]
    redacted: bool

    @classmethod
    def of(cls, title: str, diagnosis: Diagnosis, rows: Sequence[Row], redacted: bool) -> "PageContent":
        if all(row.time is not None for row in rows):
            rows = sorted(rows, key=lambda row: row.time or 0)
        return cls(
            title=title,
            rows=rows,
            sessions=diagnosis.sessions,
            total=diagnosis.spending.total(),
            breakdowns={heading: diagnosis.spending.by(heading) for heading in HEADINGS},
            findings=[Finding(group, summary.remedy(group.misses[0], diagnosis)) for group in diagnosis.groups()],
            advice=diagnosis.advisor.advice,
            other_lifetimes=diagnosis.advisor.other_lifetimes(),
            largest=diagnosis.context.largest(),
            repeated=diagnosis.context.repeated(),
            held=diagnosis.context.held,
            remarks=summary.remarks(diagnosis),
            redacted=redacted,
        )
