"""The sections about single requests. They link to each other: a bar leads to its row, and a row to its cause."""

from heapq import nlargest

from keepwarm.agent.bill import count
from keepwarm.display import counted
from keepwarm.doctor import wording
from keepwarm.doctor.diagnosis import MissGroup
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.wording import coverage, money, when, where, which
from keepwarm.report import plots
from keepwarm.report.content import Finding, PageContent
from keepwarm.report.markup import TableRow, legend, link, prose, quiet, table, text

_PINNED = 8  # as many as a finger can tell apart on a phone
_MOST_MISSES = 20  # listed in one group
_MOST_ROWS = 2000


class RequestSections:
    def __init__(self, content: PageContent) -> None:
        self._content = content
        self._rows = content.rows
        self._many = content.sessions > 1
        self._by_cost = nlargest(_MOST_ROWS, range(len(self._rows)), key=lambda index: plots.cost_of(self._rows[index]))
        self._pinned = [index for index in self._by_cost[:_PINNED] if self._rows[index].cost]
        self._finding_of = {
            miss: number for number, finding in enumerate(content.findings) for miss in finding.group.misses
        }

    def costs(self) -> str:
        chart = plots.cost_by_request(self._rows, self._pinned, self._anchor)
        if not chart:
            return ""
        note = "The dearest are numbered. Choose a number or a bar to see its row."
        if len(self._rows) > plots.MOST_BARS:
            note += " Each bar is the dearest of several requests in a row."
        rows = []
        for rank, index in enumerate(self._pinned, 1):
            row = self._rows[index]
            again = money(row.miss.cost_usd) if row.miss else ""
            cells = [f"{rank}. {self._name(row)}", when(row.time), self._cause(row), again, money(row.cost)]
            rows.append(TableRow(cells, self._anchor(index)))
        dearest = table(["Dearest", "Time", "Cause", "Paid again", "Cost"], rows, words=3)
        return legend({"again": "paid again", "paid": "the rest of its cost"}) + chart + quiet(note) + dearest

    def misses(self) -> str:
        articles = [self._finding(number, finding) for number, finding in enumerate(self._content.findings)]
        return "".join(articles) or quiet("Nothing was paid for again.")

    def listing(self) -> str:
        shown = sorted({*self._by_cost, *plots.largest_of_each(self._rows, plots.cost_of)})
        rows = (TableRow(self._cells(self._rows[index]), f"request-{index}") for index in shown)
        names = ["Request", "Time", "Purpose", "Cause", "Prompt", "Read", "Written", "Output", "Cost"]
        label = counted(len(shown), "request")
        if len(shown) < len(self._rows):
            rest = self._content.total.dollars - sum(plots.cost_of(self._rows[index]) for index in shown)
            label += f". Not shown: {len(self._rows) - len(shown):,} cheaper ones, which cost {money(max(rest, 0))}"
        return f"<details><summary>{text(label)}</summary>{table(names, rows, words=4)}</details>"

    def _anchor(self, index: int) -> str:
        return f"dearest-{index}" if index in self._pinned else f"request-{index}"

    def _name(self, row: Row) -> str:
        name = f"Request {row.request}"
        return f"{name} of {row.agent} {row.session}" if self._many else name

    def _cause(self, row: Row) -> str:
        if row.miss:
            return link(f"cause-{self._finding_of[row.miss]}", row.miss.cause)
        return "no miss: a first request" if row.cold else "no miss"

    def _cells(self, row: Row) -> list[object]:
        usage = row.usage
        tokens = map(count, (usage.prompt, usage.read, usage.written, usage.output))
        return [self._name(row), when(row.time), row.source, self._cause(row), *tokens, money(row.cost)]

    def _finding(self, number: int, finding: Finding) -> str:
        group = finding.group
        dearest = group.misses[0]
        size = f"{counted(len(group.misses), 'miss', 'misses')}, {group.tokens:,} tokens"
        price = money(group.cost) + coverage(group.priced, len(group.misses))
        if not group.measured:
            price += " (predicted)"
        return (
            f'<article id="cause-{number}" tabindex="-1" class="{"avoidable" if dearest.avoidable else ""}">'
            f"<h3><span><em>{dearest.cause}</em>{text(wording.finding(dearest, self._many))}</span>"
            f"<span><small>{size}</small>{text(price)}</span></h3>"
            f"<p><b>Remedy.</b> {prose(finding.remedy)}</p>{self._miss(dearest)}{self._others(group)}</article>"
        )

    def _others(self, group: MissGroup) -> str:
        listed = group.misses[1:_MOST_MISSES]
        rest = MissGroup(group.misses[_MOST_MISSES:])
        html = ""
        if listed:
            label = f"The next {len(listed)}, dearest first"
            html = f"<details><summary>{label}</summary>{''.join(map(self._miss, listed))}</details>"
        if rest.misses:
            html += quiet(f"Not shown: {len(rest.misses):,} more, which cost {money(rest.cost)} together.")
        return html

    def _miss(self, miss: Miss) -> str:
        facts = ", ".join(filter(None, (when(miss.time), which(miss, self._many))))
        place = f": <code>{text(where(miss))}</code>" if where(miss) else ""
        html = f'<p class="quiet"><b>{text(money(miss.cost_usd))}</b> {text(facts)}{place}</p>'
        if miss.before or miss.after:
            lead = _excerpt(miss.lead)
            html += (
                f"<pre><u>before </u>{lead}<del>{_excerpt(miss.before)}</del></pre>"
                f"<pre><u>after  </u>{lead}<ins>{_excerpt(miss.after)}</ins></pre>"
            )
        return html


def _excerpt(logged: str) -> str:
    return text(logged.replace("\n", "↵"))
