"""A diagnosis in words, and as JSON."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from keepwarm.agent.bill import count, dollars, percent
from keepwarm.display import counted, safe
from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.culprits import EXPLANATIONS
from keepwarm.doctor.diagnosis import Diagnosis, MissGroup
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.spending import PARTS, Subtotal
from keepwarm.doctor.wording import coverage, finding, money, saving, when, where, which
from keepwarm.wire.blocks import Json

_MOST_LISTED = 10
_MOST_PRICED = 3  # misses of a group that get a line each
_HEADINGS = ("agent", "project", "model", "week")
_NAME_WIDTH = 28
ODDITIES = {
    "copy": "Left out as copies, which another session paid for: {requests}.",
    "missing parent": "The parent is missing for {requests}. That is counted as a cold start, so no miss can be seen.",
    "cycle": "The parents of {requests} form a cycle. That is counted as a cold start, so no miss can be seen.",
    "missing subagent": "The totals leave out {subagents} whose file was not found.",
}


def as_text(diagnosis: Diagnosis) -> str:
    sections = [_totals(diagnosis)]
    if diagnosis.many:
        sections += [_bill(diagnosis), _advice(diagnosis), *(_table(diagnosis, heading) for heading in _HEADINGS)]
        sections += _misses(diagnosis)
    else:
        sections += _misses(diagnosis)
        sections += [_bill(diagnosis), _advice(diagnosis), _context(diagnosis)]
    sections.append(iter(remarks(diagnosis)))
    paragraphs = ["\n".join(lines) for lines in sections]
    return safe("\n\n".join(filter(None, paragraphs)))


def of_group(group: MissGroup) -> str:
    """Misses with one reason, where there is no whole bill to weigh a remedy by."""
    return safe("\n".join(_group(group, EXPLANATIONS[group.misses[0].culprit].remedy, many=False)))


def as_json(diagnosis: Diagnosis) -> str:
    total = diagnosis.spending.total()
    context = diagnosis.context
    whole: Json = {
        "misses": [_miss_json(miss, diagnosis) for miss in diagnosis.misses],
        **_subtotal_json(total),
        "bill": _bill_json(total),
        "sessions": diagnosis.sessions,
        "failed": diagnosis.failed,
        "chains": diagnosis.chains,
        "by": {heading: _breakdown_json(diagnosis, heading) for heading in _HEADINGS},
        "advice": diagnosis.advisor.advice,
        "predicted_cost_usd": diagnosis.advisor.other_lifetimes(),
        "tenants": context.largest(),
        "sent_twice": context.twice if context.held else None,
        "skipped": diagnosis.skipped,
        "skipped_lines": [line.number for line in diagnosis.skipped_lines],
        "left_out": diagnosis.left_out,
        "notes": [*diagnosis.notes, *_oddities(diagnosis), *files_with_gaps(diagnosis)],
    }
    return json.dumps(whole, default=msgspec.structs.asdict)


def remedy(miss: Miss, diagnosis: Diagnosis) -> str:
    if miss.cause == "expiry":
        return diagnosis.advisor.expiry_remedy(miss.agent)
    return EXPLANATIONS[miss.culprit].remedy


def remarks(diagnosis: Diagnosis) -> list[str]:
    """What limits the figures."""
    total = diagnosis.spending.total()
    lines = [*diagnosis.notes, *_oddities(diagnosis)]
    if 0 < total.counted < total.requests:
        lines.append(f"The totals leave out {counted(total.requests - total.counted, 'request')} without counts.")
    if total.priced < total.counted:
        lines.append(f"The cost of {counted(total.counted - total.priced, 'request')} is unknown, and left out.")
    if diagnosis.failed:
        lines.append(f"{counted(diagnosis.failed, 'request')} failed or went unanswered, and added nothing.")
    return lines + _left_out(diagnosis) + _skipped(diagnosis)


def _oddities(diagnosis: Diagnosis) -> list[str]:
    return [
        ODDITIES[kind].format(requests=counted(times, "request"), subagents=counted(times, "subagent"))
        for kind, times in diagnosis.oddities.items()
        if times
    ]


def files_with_gaps(diagnosis: Diagnosis) -> list[str]:
    """Among many files, a line's number alone does not say where it is."""
    return _left_out(diagnosis) + _skipped(diagnosis) if diagnosis.many else []


def _left_out(diagnosis: Diagnosis) -> list[str]:
    lines = [f"Left out: {each.name} {each.why}." for each in diagnosis.left_out[:_MOST_LISTED]]
    if len(diagnosis.left_out) > _MOST_LISTED:
        lines.append(f"Left out: {len(diagnosis.left_out) - _MOST_LISTED:,} more, which `doctor --json` lists.")
    return lines


def _skipped(diagnosis: Diagnosis) -> list[str]:
    if not diagnosis.skipped:
        return []
    listed = []
    for line in diagnosis.skipped_lines[:_MOST_LISTED]:
        file = f" of {Path(line.file).name}" if line.file else ""
        listed.append(f"line {line.number}{file} ({line.fault})")
    return [f"Skipped {counted(diagnosis.skipped, 'line')}: {_some(listed, diagnosis.skipped)}."]


def _some(items: list[str], total: int) -> str:
    rest = f" and {total - len(items):,} more" if total > len(items) else ""
    return ", ".join(items) + rest


def _miss_json(miss: Miss, diagnosis: Diagnosis) -> Json:
    fields = msgspec.structs.asdict(miss)
    del fields["lead"]
    return fields | {
        "before": miss.lead + miss.before,
        "after": miss.lead + miss.after,
        "avoidable": miss.avoidable,
        "finding": EXPLANATIONS[miss.culprit].finding,
        "remedy": remedy(miss, diagnosis),
    }


def _subtotal_json(subtotal: Subtotal) -> Json:
    return {
        "requests": subtotal.requests,
        "usage": subtotal.usage,
        "cost_usd": subtotal.cost if subtotal.priced == subtotal.requests else None,
        "priced": {"requests": subtotal.priced, "cost_usd": subtotal.cost},
        "parts": _parts_json(subtotal),
    }


def _parts_json(subtotal: Subtotal) -> Json:
    return {part: {"tokens": subtotal.tokens_of(part), "cost_usd": subtotal.cost_of(part)} for part in PARTS}


def _bill_json(total: Subtotal) -> Json:
    """Four parts, of which `breaks` is all that was paid for again. Programs rely on that."""
    parts = _parts_json(total)
    for measure, amount in parts.pop("expiry").items():
        if amount is not None:
            parts["breaks"][measure] += amount
    return parts


def _breakdown_json(diagnosis: Diagnosis, heading: str) -> Json:
    return {name: _subtotal_json(subtotal) for name, subtotal in diagnosis.spending.by(heading).items()}


def _totals(diagnosis: Diagnosis) -> Iterator[str]:
    total = diagnosis.spending.total()
    if not total.requests:
        yield "0 requests were billed here."
        return
    usage = total.usage
    within = counted(diagnosis.sessions, "session") if diagnosis.many else counted(diagnosis.chains, "chain")
    price = dollars(total.cost) + coverage(total.priced, total.requests)
    yield f"{counted(total.requests, 'request')} in {within}: {price}"
    if total.counted:
        read = f"read {count(usage.read)} ({percent(usage.hit_rate)})"
        yield f"prompt {count(usage.prompt)}, {read}, written {count(usage.written)}, output {count(usage.output)}"


def _misses(diagnosis: Diagnosis) -> list[Iterator[str]]:
    if not diagnosis.misses:
        return [iter(["No misses."])]
    sections = [iter([f"{counted(len(diagnosis.misses), 'miss', 'misses')}, dearest first:"])]
    for group in diagnosis.groups():
        sections.append(_group(group, remedy(group.misses[0], diagnosis), many=diagnosis.sessions > 1))
    return sections


def _group(group: MissGroup, what_to_do: str, many: bool) -> Iterator[str]:
    dearest = group.misses[0]
    total = len(group.misses)
    yield f"{dearest.cause}: {finding(dearest, many)}."
    if many:
        yield f"  misses   {total:,}"
    else:
        numbers = sorted(miss.request for miss in group.misses[:_MOST_LISTED])
        yield f"  {'requests' if total > 1 else 'request':<8} {_some([str(number) for number in numbers], total)}"
    basis = "" if group.measured else " (predicted)"
    price = dollars(group.cost) + coverage(group.priced, total)
    yield f"  paid     {counted(group.tokens, 'token')} again, {price}{basis}"
    if many or total > 1:
        for index, miss in enumerate(group.misses[:_MOST_PRICED]):
            facts = [dollars(miss.cost_usd), when(miss.time), _one_line(which(miss, many))]
            yield f"  {'' if index else 'dearest':<8} {', '.join(filter(None, facts))}"
    if place := where(dearest):
        yield f"  {'at' if dearest.path else 'why':<8} {_one_line(place)}"
    if dearest.before or dearest.after:
        yield f"  before   {_one_line(dearest.lead + dearest.before) or '(nothing)'}"
        yield f"  after    {_one_line(dearest.lead + dearest.after) or '(nothing)'}"
    yield f"  remedy   {what_to_do}"


def _one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")


def _bill(diagnosis: Diagnosis) -> Iterator[str]:
    total = diagnosis.spending.total()
    if not total.with_read:
        return
    yield f"The bill{coverage(total.with_parts, total.requests)}:"
    for part, meaning in PARTS.items():
        yield f"  {part:<8}{count(total.tokens_of(part)):>15} tokens {dollars(total.cost_of(part)):>13}  {meaning}"
    for name, cost in diagnosis.advisor.other_lifetimes().items():
        yield f"  With the {name} lifetime throughout: {dollars(cost)} (predicted)."


def _table(diagnosis: Diagnosis, heading: str) -> Iterator[str]:
    subtotals = list(diagnosis.spending.by(heading).items())
    shown = subtotals[-_MOST_LISTED:] if heading == "week" else subtotals[:_MOST_LISTED]
    if shown:
        yield _table_line(f"By {heading}", ["cost", *PARTS])
    for name, subtotal in shown:
        amounts = [subtotal.cost, *map(subtotal.cost_of, PARTS)]
        line = _table_line(f"  {_fitted(name or 'not recorded')}", [money(amount) for amount in amounts])
        yield line + coverage(subtotal.priced, subtotal.requests)
    if len(subtotals) > len(shown):
        rest = diagnosis.spending.total().dollars - sum(subtotal.dollars for _, subtotal in shown)
        yield _table_line(f"  {len(subtotals) - len(shown):,} more, in --json", [money(max(rest, 0))])


def _table_line(name: str, cells: list[str]) -> str:
    return f"{name:<{_NAME_WIDTH + 2}}" + "".join(f" {cell:>10}" for cell in cells)


def _fitted(name: str) -> str:
    """The end of a path says the most."""
    name = _one_line(name)
    return name if len(name) <= _NAME_WIDTH else "…" + name[1 - _NAME_WIDTH :]


def _advice(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.advisor.advice:
        yield "What would have saved the most (predicted; the savings overlap, so do not add them up):"
    for advice in diagnosis.advisor.advice:
        yield from _one_advice(advice)


def _one_advice(advice: Advice) -> Iterator[str]:
    agent = f"{advice.agent}: " if advice.agent and advice.kind != "policy" else ""
    yield f"  {agent}{advice.title}. {saving(advice)}"
    if advice.saving_usd > 0:
        yield f"      {advice.setting}"
    yield f"      {advice.basis}"
    for paid in advice.rent:
        yield f"      {money(paid.cost_usd):>9} in rent  {_one_line(paid.name)} ({counted(paid.calls, 'call')})"


def _context(diagnosis: Diagnosis) -> Iterator[str]:
    context = diagnosis.context
    tenants = context.largest()
    if tenants:
        yield "What fills the context (estimated tokens x requests):"
    for tenant in tenants:
        stay = f"{tenant.tokens:,} x {tenant.requests:,}"
        yield f"  {percent(tenant.weight / context.held):>6} {stay:>15}  {tenant.kind}: {tenant.about}"
    if context.twice:
        yield f"Sent twice to one context: about {counted(context.twice, 'token')}."
    for tenant in context.repeated():
        yield f"  {tenant.weight:>22,}  {tenant.kind}: {tenant.about}"
