"""`keepwarm bench tasks`: the same tasks under `thrifty`, `keep` and perhaps a ladder, judged by hidden tests."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from keepwarm.agent.bill import dollars
from keepwarm.bench.arguments import INTERRUPTED, exit_status, tell, within
from keepwarm.bench.offline import NOWHERE
from keepwarm.bench.tasks import figures
from keepwarm.bench.tasks.attempt import Budget, Rules, Run, attempt, require_valid_ladder
from keepwarm.bench.tasks.catalogue import Task, tasks
from keepwarm.config.load import load
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.posix import on_signals
from keepwarm.private import replace_file
from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.prices import price_of
from keepwarm.wire.tokens import estimate

DEFAULT_BUDGET = 10.0
_WARNING = (
    "The model's commands and code will run on this machine as you, unasked.\n"
    "They start in a temporary folder but may leave it. Best use a container."
)
# What the forecast assumes.
_HEAD = 2_000  # tokens
_REPLY = 400  # tokens
_STEPS = 6  # for one change


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--provider", help="as for the agent; your settings apply too")
    add("--model", help="the model's name at that provider")
    add("--effort", help="reasoning effort, in the provider's own levels")
    add("--task", action="append", choices=tasks(), metavar="NAME", help="only this one; repeatable: %(choices)s")
    add("--repeat", type=within(int, 1, 1000), default=1, metavar="N", help="runs of each task in each arm")
    add("--ladder", metavar="RUNG,...", help="add an arm that climbs these efforts, and give every arm a check")
    about = f"send no request once this is spent (default: {DEFAULT_BUDGET:g})"
    add("--budget", type=within(float, 0.0001, 100_000), metavar="USD", help=about)
    add("--yes", action="store_true", help="accept the cost, and that the model's commands run on this machine")
    add("--scripted", choices=["pass", "fail"], help="check the harness offline, with a solver that does that")
    add("--out", type=Path, metavar="FILE", help="a new file for the result, written after each run")
    add("--json", action="store_true", help="print the result as JSON")
    parser.epilog = _WARNING


def run(args: argparse.Namespace) -> int:
    if args.out and (args.out.exists() or not os.access(args.out.parent, os.W_OK)):
        raise ConfigError(f"{args.out} exists already, or its folder cannot be written to. Give --out another path.")
    flags = {key: value for key in ("provider", "model", "effort") if (value := getattr(args, key))}
    if args.scripted:
        flags = {"provider": "deepseek"} | flags | NOWHERE
    config = load(Path.cwd(), os.environ, flags)
    endpoint = resolve(config.settings(), config.env)
    model = endpoint.setup.model
    price = price_of(endpoint.profile, model)
    if args.budget and not price:
        raise ConfigError(f"No price is known for {model}, so a budget cannot be kept. Set one, or leave --budget out.")
    chosen = [task for name, task in tasks().items() if not args.task or name in args.task]
    rungs = [] if args.ladder is None else args.ladder.split(",")
    rules = Rules(config, Budget(args.budget or DEFAULT_BUDGET), rungs, args.scripted)
    if rungs:
        asyncio.run(require_valid_ladder(rules, chosen[0], priced=price is not None))

    arms = ", ".join(rules.arms)
    tell(f"Tasks: {len(chosen)}, each {args.repeat} x under {arms}, on {endpoint.setup.provider}/{model}.")
    if not args.scripted:
        tell(_forecast(chosen, len(rules.arms) * args.repeat, price, rules.budget.limit))
        _confirm(args.yes)
    series = _Series(args, rules, model)
    stopped = asyncio.run(series.go(chosen))
    print(series.encoded(stopped).decode() if args.json else safe(series.summary()))
    if stopped:
        tell(f"keepwarm: {stopped} Finished runs kept: {len(series.runs)}.")
    return exit_status(stopped)


class _Series:
    """All the attempts, and a result that is kept up to date after each."""

    def __init__(self, args: argparse.Namespace, rules: Rules, model: str) -> None:
        self.runs: list[Run] = []
        self._args = args
        self._rules = rules
        self._model = model

    async def go(self, chosen: Sequence[Task]) -> str | None:
        """Why it stopped early, if it did."""
        working = asyncio.create_task(self._work(chosen))
        on_signals(asyncio.get_running_loop(), working.cancel)
        stopped = None
        try:
            await working
        except asyncio.CancelledError:
            stopped = INTERRUPTED
        except (KeepwarmError, OSError) as error:
            stopped = str(error)
        self._keep(stopped)
        return stopped

    async def _work(self, chosen: Sequence[Task]) -> None:
        arms = self._rules.arms
        total = len(arms) * len(chosen) * self._args.repeat
        for repeat in range(self._args.repeat):
            for index, task in enumerate(chosen):
                # Those after the first find the shared head cached, so the arms take turns at going first.
                first = (index + repeat) % len(arms)
                for arm in arms[first:] + arms[:first]:
                    done = await attempt(task, arm, repeat, self._rules)
                    self.runs.append(done)
                    self._keep("The run was killed, or is still going.")
                    tell(f"[{len(self.runs)}/{total}] {task.name}, {arm}: {_outcome(done)}")

    def _keep(self, stopped: str | None) -> None:
        try:
            if self._args.out and self.runs:
                replace_file(self._args.out, self.encoded(stopped) + b"\n")
        except OSError as error:
            tell(f"{self._args.out} cannot be written ({error.strerror}). The result will still be printed.")

    def encoded(self, stopped: str | None) -> bytes:
        label = "simulated" if self._args.scripted else "measured"
        summary = list(figures.summaries(self.runs))
        result = {"label": label, "model": self._model, "stopped": stopped, "spent_usd": self._rules.budget.spent}
        return msgspec.json.encode(result | {"summary": summary, "runs": self.runs})

    def summary(self) -> str:
        if not self.runs:
            return "No run was finished."
        table = figures.table(list(figures.summaries(self.runs)))
        if self._args.scripted:
            return f"Simulated with a scripted solver. This checks the harness, and no real model.\n\n{table}"
        return f"Measured on {self._model}.\n\n{table}\n\n{figures.verdict(self.runs)}"


def _outcome(run: Run) -> str:
    outcome = "passed" if run.passed else "failed"
    if run.rung:
        outcome += f" on {run.rung}"
    return f"{outcome}, {run.calls} calls, {dollars(run.cost_usd)}"


def _forecast(chosen: Sequence[Task], runs: int, price: Price | None, budget: float) -> str:
    """As if each file were read once, early, and nothing folded."""
    if price is None:
        return "Cost unknown: the model has no price, so no budget applies."
    cost = 0.0
    for task in chosen:
        steps = _STEPS * (len(task.backlog) + 1) + 2 * len(task.questions)
        first = _HEAD + sum(map(estimate, task.files().values()))
        for step in range(steps):
            prompt = first + step * _REPLY
            new = _REPLY if step else prompt
            cost += runs * (price.cost(Usage(prompt, prompt - new, new, _REPLY)) or 0)
    return f"Likely cost: {dollars(cost)}, predicted, if the cache works. Budget: ${budget:g}."


def _confirm(given: bool) -> None:
    tell(_WARNING)
    if not given and sys.stdin.isatty():
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        given = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not given:
        raise ConfigError("Nothing was run. --yes accepts this.")
