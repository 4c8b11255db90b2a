import json
import os
import sys

import pytest

from keepwarm.bench.caches.base import TokenCounts
from keepwarm.bench.offline import Target
from keepwarm.bench.sessions import figures, shape
from keepwarm.bench.sessions.play import SessionBill, dollars, with_keepwarm
from keepwarm.bench.sessions.shape import (
    RecordedCommand,
    RecordedEdit,
    RecordedRead,
    RecordedStep,
    RecordedTurn,
    RecordedWrite,
    Shape,
)
from keepwarm.bench.workloads import filler, tour
from keepwarm.prompt.cost import Price
from keepwarm.wire.tokens import estimate

CLAUDE = Target.of("anthropic")
FILE = list(range(100))
# Stands in for pi: it sends the whole conversation, and answers each call with the text that the call names.
PEER = """
import json, pathlib, subprocess, sys, urllib.request
if "--version" in sys.argv:
    sys.exit(print("0.1"))
provider = json.loads((pathlib.Path.home() / ".pi/agent/models.json").read_text())["providers"]["simulated"]
messages = [{"role": "user", "content": sys.argv[-1]}]
while True:
    body = {"model": provider["models"][0]["id"], "messages": messages, "tools": [{"function": {"name": "read"}}]}
    request = urllib.request.Request(provider["baseUrl"] + "/chat/completions", json.dumps(body).encode())
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or sys.exit():
        given = json.loads(call["function"]["arguments"])
        if "content" in given:
            pathlib.Path(given["path"]).write_text(given["content"])
        command = given.get("command") or "cat " + given["path"]
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": subprocess.getoutput(command) or "-"})
"""


def turn(*calls, pause=0):
    return RecordedTurn(pause, 40, [RecordedStep(20, 0, [call]) for call in calls], 40, 0)


def recording(*turns):
    return Shape([4] * 9_000, [70] * 9_000, {0: FILE}, list(turns))


def install_peer(project, source):
    project.write("bin/pi", f"#!{sys.executable}\n{source}").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin{os.pathsep}{project.env['PATH']}"


def test_seven_sessions_are_kept_each_with_its_credit():
    requests = {name: shape.load(name).requests for name in shape.credits()}

    assert requests == {
        "bugfix": 31,
        "issue": 38,
        "solo-codex": 97,
        "solo": 123,
        "dialogue-codex": 135,
        "dialogue": 189,
        "feature": 433,
    }
    assert all(credit.licence == "MIT" and "/" in credit.repository for credit in shape.credits().values())


def test_generated_lines_weigh_what_real_code_does_and_the_tour_is_python():
    with open(json.decoder.__file__, encoding="utf-8") as file:
        real = [line.strip() for line in file]
    generated = [filler.code_line(str(number), len(line)) for number, line in enumerate(real)]

    assert list(map(len, generated)) == list(map(len, real))
    assert estimate("\n".join(generated)) == pytest.approx(estimate("\n".join(real)), rel=0.25)
    for name, source in tour.sources().items():
        compile(source, name, "exec")


def test_a_request_is_billed_at_four_rates_and_for_its_output():
    price = Price(input=2, output=10, read=0.1, write=2.5, write_long=4)
    counts = TokenCounts(prompt=1_000_000, read=600_000, written=300_000, written_long=100_000, output=10_000)

    assert dollars(price, counts) == pytest.approx(0.2 + 0.06 + 0.5 + 0.4 + 0.1)


async def test_a_pause_that_outlasts_the_cache_is_paid_for():
    brief, long = (recording(turn(RecordedRead(0)), turn(pause=pause)) for pause in (200, 400))

    warm, cold = [await with_keepwarm(session, CLAUDE, {}, "keep") for session in (brief, long)]

    assert warm.requests == cold.requests == 3
    assert cold.cost_usd > 1.5 * warm.cost_usd


async def test_the_model_reads_what_it_never_saw_or_a_fold_took_and_only_that():
    edit = RecordedEdit(0, 50, 2, [100, 101])
    noise = [RecordedCommand(20, list(range(start, start + 150))) for start in range(1_000, 5_500, 150)]
    session = recording(turn(RecordedRead(0), *noise), turn(edit, pause=9_000))

    blind = await with_keepwarm(recording(turn(edit, RecordedWrite(1, FILE))), CLAUDE, {}, "keep")
    kept, folded = [await with_keepwarm(session, CLAUDE, {}, policy) for policy in ("keep", "thrifty")]

    assert blind.extra_requests == 1
    assert (kept.declared_breaks, kept.extra_requests) == (0, 0)
    assert folded.declared_breaks > 0 and folded.extra_requests == 1
    assert folded.cost_usd < kept.cost_usd


async def test_output_that_was_cut_is_counted_as_not_shown():
    bill = await with_keepwarm(recording(turn(RecordedCommand(20, list(range(3_000))))), CLAUDE, {}, "keep")

    assert bill.output_lines == 3_000 and 0 < bill.output_lines_shown < 1_000


def test_the_sum_follows_the_long_session_and_the_typical_does_not():
    def row(requests, ours, theirs):
        bills = {"thrifty": (ours, requests + 1), "pi": (theirs, requests)}
        return figures.SessionRow("", 1, requests, {k: SessionBill(*v, 0, 0, 0, 0, 0) for k, v in bills.items()})

    found = figures.ratios([row(40, 2, 1), row(160, 4, 32)], "pi")

    assert found == figures.Ratios(summed=0.1818, short=2, long=0.125, typical=0.5, worst=2, requests=1.01)


def test_two_runs_print_the_same_whatever_the_folder_zone_and_settings(project):
    command = "bench", "sessions", "--json", "--session", "bugfix"
    first = project.run(*command)
    project.write("a rather long folder name/AGENTS.md", "Use tabs.")
    elsewhere = str(project.root / "a rather long folder name")
    project.env |= {"TZ": "Pacific/Kiritimati", "TMPDIR": elsewhere, "KEEPWARM_CONTEXT_WINDOW": "5000"}

    assert project.run(*command).stdout == first.stdout
    assert project.server.exchanges == [] and not project.data.exists() and os.listdir(elsewhere) == ["AGENTS.md"]
    result = json.loads(first.stdout)
    assert result["label"] == "simulated" and list(result["credits"]) == ["bugfix"]
    assert [model["provider"] for model in result["models"]] == ["anthropic", "deepseek"]


def test_a_peer_is_played_as_a_process_without_the_users_key(project):
    install_peer(project, f"import os; assert not any('KEY' in name for name in os.environ)\n{PEER}")

    done = project.run("bench", "sessions", "--against", "pi", "--provider", "deepseek", "--session", "bugfix")

    assert done.returncode == 0, done.stderr
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines() if "| " in line]
    assert [row[0] for row in cells[1:6]] == ["bugfix", "sum", "typical", "worst", "extra requests"]
    assert cells[0][-2:] == ["pi", "over pi"] and 0.5 < float(cells[1][-1]) < 1.5


@pytest.mark.parametrize(("source", "said"), [("print('0.1')", "middle of turn 1"), ("exit('No luck')", "No luck")])
def test_a_peer_that_fails_gives_no_figure(project, source, said):
    install_peer(project, source)

    done = project.run("bench", "sessions", "--against", "pi", "--provider", "deepseek", "--session", "bugfix")

    assert (done.returncode, done.stdout) == (1, "") and said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--against", "claude"], "npm install"),
        (["--model", "mine"], "needs --provider"),
        (["--provider", "llamacpp"], "No price is known"),
        (["--assume", "colour=red"], "no assumption"),
    ],
)
def test_wrong_options_name_the_cause(project, arguments, said):
    project.env["PATH"] = ""
    done = project.run("bench", "sessions", *arguments)
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr
