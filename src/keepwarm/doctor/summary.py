"""A case in words, and as JSON."""

import json
from collections.abc import Iterator

import msgspec

from keepwarm.agent.bill import count, dollars, percent
from keepwarm.display import safe
from keepwarm.doctor.bill import PARTS
from keepwarm.doctor.case import Case, Group
from keepwarm.doctor.culprits import ADVICE
from keepwarm.doctor.findings import Miss
from keepwarm.wire.blocks import Json

_MOST_LISTED = 10


def as_text(case: Case) -> str:
    groups = case.groups()
    verdict = [f"{counted(len(case.misses), 'miss', 'misses')}, dearest first:" if groups else "No misses."]
    sections = [_totals(case), verdict, *map(_group, groups), _bill(case), _context(case), remarks(case)]
    return safe("\n\n".join(filter(None, map("\n".join, sections))))


def of_misses(misses: list[Miss]) -> str:
    """Misses with one reason."""
    return safe("\n".join(_group(Group(misses))))


def as_json(case: Case) -> str:
    bill, totals, context = case.bill, case.bill.totals, case.context
    whole: Json = {
        "misses": [_miss(miss) for miss in case.misses],
        "requests": totals.requests,
        "failed": case.failed,
        "chains": case.chains,
        "usage": totals.usage,
        "cost_usd": totals.cost if totals.priced == totals.requests else None,
        "bill": {part: {"tokens": bill.tokens.get(part), "cost_usd": bill.costs.get(part)} for part in PARTS},
        "predicted_cost_usd": bill.other_lifetime,
        "tenants": context.largest(),
        "sent_twice": context.twice if context.held else None,
        "skipped": case.skipped,
        "skipped_lines": [number for number, _ in case.skipped_lines],
        "notes": case.notes,
    }
    return json.dumps(whole, default=msgspec.structs.asdict)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def where(miss: Miss) -> str:
    place = miss.path if miss.offset is None else f"{miss.path}, byte {miss.offset:,}"
    return "; ".join(filter(None, (place, miss.detail)))


def remarks(case: Case) -> list[str]:
    """What limits the figures."""
    totals, lines = case.bill.totals, list(case.notes)
    if 0 < totals.counted < totals.requests:
        lines.append(f"The totals leave out {counted(totals.requests - totals.counted, 'request')} without counts.")
    if totals.priced < totals.counted:
        lines.append(f"The cost of {counted(totals.counted - totals.priced, 'request')} is unknown, and left out.")
    if case.failed:
        lines.append(f"{counted(case.failed, 'request')} failed or went unanswered, and added nothing.")
    if case.skipped:
        listed = [f"line {number} ({fault})" for number, fault in case.skipped_lines[:_MOST_LISTED]]
        lines.append(f"Skipped {counted(case.skipped, 'line')}: {_some(listed, case.skipped)}.")
    return lines


def _some(items: list[str], total: int) -> str:
    return ", ".join(items) + (f" and {total - len(items):,} more" if total > len(items) else "")


def _miss(miss: Miss) -> Json:
    fields = msgspec.structs.asdict(miss)
    lead = fields.pop("lead")
    texts = {"before": lead + miss.before, "after": lead + miss.after}
    return fields | texts | {"avoidable": miss.avoidable} | ADVICE[miss.culprit]._asdict()


def _totals(case: Case) -> Iterator[str]:
    totals = case.bill.totals
    usage = totals.usage
    yield f"{counted(totals.requests, 'request')} in {counted(case.chains, 'chain')}: {dollars(totals.cost)}"
    if totals.counted:
        read = f"read {count(usage.read)} ({percent(usage.hit_rate)})"
        yield f"prompt {count(usage.prompt)}, {read}, written {count(usage.written)}, output {count(usage.output)}"


def _group(group: Group) -> Iterator[str]:
    first, total = group.misses[0], len(group.misses)
    advice, numbers = ADVICE[first.culprit], [str(miss.request) for miss in group.misses[:_MOST_LISTED]]
    basis = "" if group.measured else " (predicted)"
    yield f"{first.cause}: {advice.finding}."
    yield f"  request{'s' * (total > 1):<2}{_some(numbers, total)}"
    yield f"  paid     {counted(group.tokens, 'token')} again, {dollars(group.cost)}{basis}"
    if place := where(first):
        yield f"  {'at' if first.path else 'why':<8} {_one_line(place)}"
    if first.before or first.after:
        yield f"  before   {_one_line(first.lead + first.before) or '(nothing)'}"
        yield f"  after    {_one_line(first.lead + first.after) or '(nothing)'}"
    yield f"  remedy   {advice.remedy}"


def _one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")


def _bill(case: Case) -> Iterator[str]:
    bill = case.bill
    if bill.tokens:
        yield "The bill:"
        for part, meaning in PARTS.items():
            yield f"  {part:<8}{bill.tokens[part]:>13,} tokens {dollars(bill.costs.get(part)):>13}  {meaning}"
    for name, cost in bill.other_lifetime.items():
        yield f"  With the {name} lifetime throughout: {dollars(cost)} (predicted)."


def _context(case: Case) -> Iterator[str]:
    context = case.context
    if tenants := context.largest():
        yield "Largest tenants of the context (estimated tokens x requests):"
    for tenant in tenants:
        share, stay = percent(tenant.weight / context.held), f"{tenant.tokens:,} x {tenant.requests:,}"
        yield f"  {share:>6} {stay:>15}  {tenant.kind}: {tenant.about}"
    if context.twice:
        yield f"Sent twice to one context: about {counted(context.twice, 'token')}."
    for tenant in context.repeated():
        yield f"  {tenant.weight:>22,}  {tenant.kind}: {tenant.about}"
