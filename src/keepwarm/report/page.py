"""One HTML page on where the money went. It has no script, and loads nothing."""

import time
from pathlib import Path

from keepwarm.agent.bill import count, dollars, percent
from keepwarm.display import counted
from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.diagnosis import MissGroup
from keepwarm.doctor.spending import PARTS, Subtotal
from keepwarm.doctor.wording import coverage, money, saving, when
from keepwarm.report import plots
from keepwarm.report.content import HEADINGS, PageContent
from keepwarm.report.markup import Markup, TableRow, legend, prose, quiet, table, text
from keepwarm.report.requests import RequestSections

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_HEADINGS = 30  # rows in one table of totals
_REDACTED = "This page is redacted: all logged text, and the names of projects, sessions and files, are left out."
_TERMS = (
    "With each request an agent sends its whole conversation again, and the provider reads what it has seen before "
    "from a cache, at a small part of the price. A miss is a request that paid for such tokens again. If the cache "
    "had lapsed in a pause, that is expiry. Any other miss is a break."
)


def page(content: PageContent) -> str:
    requests = RequestSections(content)
    sections = {
        "Where the money went": _bill(content),
        "Cost of each request": requests.costs(),
        "What to change": _all_advice(content.advice),
        "Misses": requests.misses(),
        "Totals": _breakdowns(content),
        "Cost over time": _cost_over_time(content),
        "Tokens of each request": _tokens(content),
        "What fills the context": _context(content),
        "Every request": requests.listing(),
        "Limits": "".join(map(quiet, content.remarks)),
    }
    body = "\n".join(
        f'<section id="{name.lower().replace(" ", "-")}"><h2>{name}</h2>{html}</section>'
        for name, html in sections.items()
        if html
    )
    notice = f'<p class="notice">{_REDACTED}</p>' if content.redacted else ""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">
<title>Keepwarm: {text(content.title)}</title>
<style>{Path(__file__).with_name("page.css").read_text(encoding="utf-8")}</style></head>
<body><main><header><p class="brand">Keepwarm report</p><h1>{text(content.title)}</h1>
{quiet(_period(content))}{notice}</header>
<dl class="tiles">{_tiles(content)}</dl>
{_best(content)}
{body}
</main></body></html>
"""


def _period(content: PageContent) -> str:
    times = [row.time for row in content.rows if row.time is not None]
    return f"{when(min(times))} to {when(max(times))} {time.strftime('%Z')}" if times else ""


def _tiles(content: PageContent) -> str:
    total = content.total
    misses = [miss for finding in content.findings for miss in finding.group.misses]
    scope = counted(total.requests, "request")
    if 0 < total.priced < total.requests:
        scope = f"for only {total.priced:,} of {scope}"
    if content.sessions > 1:
        scope += f" in {content.sessions:,} sessions"
    unexplained = MissGroup([miss for miss in misses if not miss.explained])
    return "".join(
        [
            _tile("The bill", money(total.cost), scope),
            _miss_tile("Paid again", MissGroup(misses), total),
            _miss_tile("Of that, with no known cause", unexplained, total),
            _tile(
                "Read from the cache", percent(total.usage.hit_rate), f"of {count(total.usage.prompt)} prompt tokens"
            ),
        ]
    )


def _miss_tile(name: str, group: MissGroup, total: Subtotal) -> str:
    note = f"in {counted(len(group.misses), 'miss', 'misses')}{coverage(group.priced, len(group.misses))}"
    if not group.measured:
        note += ", predicted"
    elif group.cost and total.cost:
        note += f", {group.cost / total.cost:.0%} of the bill"
    return _tile(name, money(group.cost), note)


def _tile(name: str, figure: str, note: str) -> str:
    return f"<div><dt>{name}</dt><dd><b>{text(figure)}</b>{text(note)}</dd></div>"


def _best(content: PageContent) -> str:
    """The best change within the user's own agent, since most will not change agents."""
    best = next((advice for advice in content.advice if advice.kind != "policy"), None)
    if best:
        body = f"<h3>{text(_title(best))}</h3><p><b>{text(saving(best))}</b> {prose(best.setting)}</p>"
    elif content.total.priced:
        body = "<p>No change of a setting or a habit is predicted to save 2% of this bill.</p>"
    else:
        body = "<p>Without counts and prices, no change can be weighed.</p>"
    return f'<section class="best"><h2>The best thing to change (predicted)</h2>{body}</section>'


def _title(advice: Advice) -> str:
    return f"{advice.agent}: {advice.title}" if advice.agent and advice.kind != "policy" else advice.title


def _all_advice(all_advice: list[Advice]) -> str:
    if not all_advice:
        return ""
    intro = quiet(
        "Predicted from these sessions, the largest saving first. The savings overlap, so do not add them up."
    )
    return intro + "".join(map(_advice, all_advice))


def _advice(advice: Advice) -> str:
    setting = advice.setting if advice.saving_usd > 0 else ""
    rows = (TableRow([paid.name, count(paid.calls), money(paid.cost_usd)]) for paid in advice.rent)
    return (
        f'<article class="advice"><h3>{text(_title(advice))}</h3><p><b>{text(saving(advice))}</b> {prose(setting)}</p>'
        f"{quiet(advice.basis)}{table(['File or command', 'Calls', 'Rent paid'], rows, words=1)}</article>"
    )


def _bill(content: PageContent) -> str:
    total = content.total
    if not total.with_read:
        return quiet(_TERMS)
    whole = sum(total.cost_of(part) or 0 for part in PARTS)
    html = ""
    if whole:
        shares = (f'<i class="{part}" style="width:{(total.cost_of(part) or 0) / whole:.2%}"></i>' for part in PARTS)
        html = f'<div class="split">{"".join(shares)}</div>'
    parts = "".join(
        f'<div><dt><i class="{part}"></i>{part.capitalize()}</dt><dd><b>{text(money(total.cost_of(part)))}</b>'
        f"{count(total.tokens_of(part))} tokens {meaning}</dd></div>"
        for part, meaning in PARTS.items()
    )
    html += f'<dl class="parts">{parts}</dl>'
    if 0 < total.with_parts < total.requests:
        html += quiet(f"These dollars cover only {total.with_parts:,} of {total.requests:,} requests.")
    html += quiet(_TERMS)
    for name, cost in content.other_lifetimes.items():
        html += quiet(f"With the {name} cache lifetime throughout, the bill would be {dollars(cost)} (predicted).")
    return html


def _cost_over_time(content: PageContent) -> str:
    chart = plots.cost_over_time(content.rows)
    return legend({"miss": "the dearest misses"}) + chart if chart and content.findings else chart


def _tokens(content: PageContent) -> str:
    used = {layer for row in content.rows for layer, size in plots.layers(row).items() if size}
    if not used:
        return ""
    meanings = {layer: meaning for layer, meaning in plots.LAYERS.items() if layer in used}
    return legend(meanings | {"miss": "a miss"}) + plots.tokens_by_request(content.rows)


def _context(content: PageContent) -> str:
    if not content.largest:
        return ""
    largest = (
        TableRow([each.about, each.kind, count(each.tokens), count(each.requests), percent(each.weight / content.held)])
        for each in content.largest
    )
    repeated = (TableRow([each.about, each.kind, count(each.weight)]) for each in content.repeated)
    return (
        quiet("The parts of the prompts with the most tokens times requests. Tokens are estimated.")
        + table(["Part", "Kind", "Tokens", "Requests", "Of all prompts"], largest, words=2)
        + table(["Sent twice to one conversation", "Kind", "Tokens"], repeated, words=2)
    )


def _breakdowns(content: PageContent) -> str:
    tables = []
    for heading, subtotals in content.breakdowns.items():
        if not any(subtotals):
            continue
        names = list(subtotals)
        shown = names[-_MOST_HEADINGS:] if heading == "week" else names[:_MOST_HEADINGS]
        rows = (TableRow([name or "not recorded", *_figures(subtotals[name])]) for name in shown)
        columns = [HEADINGS[heading], "Requests", "Turns", "Calls a turn", *map(str.capitalize, PARTS), "Cost"]
        tables.append(table(columns, rows, words=1))
        if len(names) > len(shown):
            rest = content.total.dollars - sum(subtotals[name].dollars for name in shown)
            tables.append(quiet(f"Not shown: {len(names) - len(shown):,} more, which cost {dollars(max(rest, 0))}."))
    intro = quiet("A turn is a message of yours, with all the calls to the model that it led to.")
    return f'{intro}<div class="aligned">{"".join(tables)}</div>'


def _figures(subtotal: Subtotal) -> list[str]:
    calls = f"{subtotal.requests / subtotal.turns:.1f}" if subtotal.turns else ""
    parts = [money(subtotal.cost_of(part)) for part in PARTS]
    cost = Markup(f"{text(money(subtotal.cost))}<small>{coverage(subtotal.priced, subtotal.requests)}</small>")
    return [count(subtotal.requests), count(subtotal.turns), calls, *parts, cost]
