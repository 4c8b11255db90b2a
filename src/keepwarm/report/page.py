"""One HTML page on where the money went. It has no script, and loads nothing."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from keepwarm.agent.bill import count, dollars, percent
from keepwarm.display import safe
from keepwarm.doctor.bill import PARTS, Totals
from keepwarm.doctor.case import Case, Group
from keepwarm.doctor.culprits import ADVICE
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.summary import counted, remarks, where
from keepwarm.report import plots

_MOST_MISSES, _MOST_ROWS = 20, 2000  # listed in one group, and in the table of requests
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_BREAKDOWNS = {"project": "Project", "model": "Model", "source": "Source", "front_end": "Front end"}


def page(title: str, case: Case, rows: Sequence[Row]) -> str:
    rows = sorted(rows, key=lambda row: row.time or 0) if all(row.time is not None for row in rows) else rows
    layers = [name for name, *sizes in zip(plots.LAYERS, *map(plots.layers, rows), strict=True) if any(sizes)]
    sections = {
        "Where the money went": _bill(case),
        "Cost over time": plots.cost_over_time(rows),
        "Tokens of each request": layers and _legend([*layers, "miss"]) + plots.tokens_by_request(rows),
        "Breaks": "".join(map(_group, case.groups())) or '<p class="quiet">No prefix was paid for again.</p>',
        "What fills the context": _context(case),
        "Totals": _breakdowns(rows),
        "Every request": _requests(rows),
        "Limits": "".join(f'<p class="quiet">{_text(remark)}</p>' for remark in remarks(case)),
    }
    body = "\n".join(f"<section><h2>{name}</h2>{html}</section>" for name, html in sections.items() if html)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">
<title>Keepwarm: {_text(title)}</title>
<style>{Path(__file__).with_name("page.css").read_text(encoding="utf-8")}</style></head>
<body><main><header><p class="brand">Keepwarm report</p><h1>{_text(title)}</h1>
<p class="quiet">{_period(rows)}</p></header>
<dl class="tiles">{"".join(_tiles(case))}</dl>
{body}
</main></body></html>
"""


def _text(value: object) -> str:
    return escape(safe(str(value)))


def _money(amount: float | None) -> str:
    return "unknown" if amount is None else dollars(amount)


def _when(seconds: float | None) -> str:
    return "" if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _period(rows: Sequence[Row]) -> str:
    times = [row.time for row in rows if row.time is not None]
    return f"{_when(min(times))} to {_when(max(times))} {time.strftime('%Z')}" if times else ""


def _tiles(case: Case) -> Iterator[str]:
    totals, avoidable = case.bill.totals, Group([miss for miss in case.misses if miss.avoidable])
    misses = counted(len(avoidable.misses), "miss", "misses") + ("" if avoidable.measured else ", predicted")
    for name, figure, note in (
        ("Cost", _money(totals.cost), counted(totals.turns, "turn")),
        ("Avoidable", _money(avoidable.cost), misses),
        ("Read from the cache", percent(totals.usage.hit_rate), f"of {count(totals.usage.prompt)} prompt tokens"),
        ("Requests", count(totals.requests), f"in {counted(case.chains, 'chain')}"),
    ):
        yield f"<div><dt>{name}</dt><dd><b>{_text(figure)}</b>{note}</dd></div>"


def _legend(names: Iterable[str]) -> str:
    return '<p class="legend">' + "".join(f'<span><i class="{name}"></i>{name}</span>' for name in names) + "</p>"


def _table(names: Sequence[str], rows: Iterable[Sequence[object]], words: int) -> str:
    """The first `words` columns are text, and the rest figures."""

    def cells(tag: str, values: Sequence[object]) -> str:
        kinds = ["words"] * words + ["figure"] * (len(values) - words)
        return "".join(f'<{tag} class="{kind}">{_text(v)}</{tag}>' for kind, v in zip(kinds, values, strict=True))

    body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows)
    return f'<div class="scroll"><table><tr>{cells("th", names)}</tr>{body}</table></div>' if body else ""


def _bill(case: Case) -> str:
    bill, whole = case.bill, sum(case.bill.costs.values())
    if not bill.tokens:
        return ""
    bar = "".join(f'<i class="{part}" style="width:{cost / whole:.2%}"></i>' for part, cost in bill.costs.items())
    parts = "".join(
        f'<div><dt><i class="{part}"></i>{part.capitalize()}</dt><dd><b>{_text(_money(bill.costs.get(part)))}</b>'
        f"{bill.tokens[part]:,} tokens {meaning}</dd></div>"
        for part, meaning in PARTS.items()
    )
    others = "".join(
        f'<p class="quiet">With the {name} cache lifetime throughout: {_text(dollars(cost))} (predicted).</p>'
        for name, cost in bill.other_lifetime.items()
    )
    return (f'<div class="split">{bar}</div>' if bar else "") + f'<dl class="parts">{parts}</dl>{others}'


def _group(group: Group) -> str:
    first, rest = group.misses[0], group.misses[1:_MOST_MISSES]
    advice, basis = ADVICE[first.culprit], "" if group.measured else " (predicted)"
    price = f"{counted(len(group.misses), 'time')}, {group.tokens:,} tokens{basis}"
    more = f"<details><summary>{len(rest)} more</summary>{''.join(map(_miss, rest))}</details>" if rest else ""
    return (
        f'<article class="{"avoidable" if first.avoidable else ""}"><h3><span><em>{first.cause}</em>{advice.finding}'
        f"</span><span><small>{price}</small>{_text(_money(group.cost))}</span></h3>"
        f"{_miss(first)}{more}<p><b>Remedy.</b> {_text(advice.remedy)}</p></article>"
    )


def _miss(miss: Miss) -> str:
    place = f": <code>{_text(where(miss))}</code>" if where(miss) else ""
    lead, before, after = (_text(text.replace("\n", "↵")) for text in (miss.lead, miss.before, miss.after))
    change = f"<pre><u>before </u>{lead}<del>{before}</del>\n<u>after  </u>{lead}<ins>{after}</ins></pre>"
    return f'<p class="quiet">Request {miss.request}{place}</p>{change if before or after else ""}'


def _context(case: Case) -> str:
    context = case.context
    largest = (
        (t.kind, t.about, count(t.tokens), count(t.requests), percent(t.weight / context.held))
        for t in context.largest()
    )
    html = _table(("Tenant", "", "Tokens, estimated", "Requests", "Of all prompts"), largest, 2)
    repeated = ((tenant.kind, tenant.about, count(tenant.weight)) for tenant in context.repeated())
    return html + _table(("Sent twice", "", "Tokens, estimated"), repeated, 2)


def _breakdowns(rows: Sequence[Row]) -> str:
    tables = []
    for key, name in _BREAKDOWNS.items():
        groups: defaultdict[str, Totals] = defaultdict(Totals)
        for row in rows:
            groups[getattr(row, key)].add(row)
        if any(groups):
            ranked = sorted(groups.items(), key=lambda item: (-(item[1].cost or 0), -item[1].requests))
            names = name, "Requests", "Turns", "Calls a turn", "Prompt", "Read", "Output", "Cost"
            tables.append(_table(names, ((label or "not recorded", *_figures(t)) for label, t in ranked), 1))
    return f'<div class="aligned">{"".join(tables)}</div>'


def _figures(totals: Totals) -> tuple[str, ...]:
    usage, calls = totals.usage, f"{totals.requests / totals.turns:.1f}" if totals.turns else ""
    tokens = count(usage.prompt), percent(usage.hit_rate), count(usage.output)
    return count(totals.requests), count(totals.turns), calls, *tokens, _money(totals.cost)


def _requests(rows: Sequence[Row]) -> str:
    def cells(row: Row) -> tuple[object, ...]:
        usage, cause = row.usage, row.miss.cause if row.miss else "cold start" * row.cold
        fresh = None if usage.read is None or usage.prompt is None else plots.layers(row)[2]
        tokens = map(count, (usage.read, usage.written, fresh, usage.output))
        return row.request, _when(row.time), row.source, cause, *tokens, _money(row.cost)

    names = "Request", "Time", "Source", "Miss", "Read", "Written", "Fresh", "Output", "Cost"
    label = f"The last {_MOST_ROWS:,}" if len(rows) > _MOST_ROWS else counted(len(rows), "request")
    return f"<details><summary>{label}</summary>{_table(names, map(cells, rows[-_MOST_ROWS:]), 4)}</details>"
