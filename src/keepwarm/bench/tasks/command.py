"""`keepwarm bench tasks`: the same tasks under `thrifty` and `keep`, judged by hidden tests."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from keepwarm.agent.bill import dollars
from keepwarm.bench.arguments import within
from keepwarm.bench.offline import NOWHERE
from keepwarm.bench.tasks import figures
from keepwarm.bench.tasks.attempt import POLICIES, Budget, Run, attempt
from keepwarm.bench.tasks.catalogue import Task, tasks
from keepwarm.config.load import Config, load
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
_INTERRUPTED = "Interrupted."
_WARNING = (
    "The model's commands and code will run on this machine as you, unasked.\n"
    "They start in a temporary folder but may leave it. Best use a container."
)
_HEAD, _REPLY, _STEPS = 2_000, 400, 6  # for the forecast: tokens, tokens, and steps for one change


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--provider", help="as for the agent; your settings apply too")
    add("--model", help="the model's name at that provider")
    add("--effort", help="reasoning effort, in the provider's own levels")
    add("--task", action="append", choices=tasks(), metavar="NAME", help="only this one; repeatable: %(choices)s")
    add("--repeat", type=within(int, 1, 1000), default=1, metavar="N", help="runs of each task under each policy")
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
    config = load(Path.cwd(), os.environ, {"provider": "deepseek"} | flags | NOWHERE if args.scripted else flags)
    endpoint = resolve(config.settings(), config.env)
    model, price = endpoint.setup.model, price_of(endpoint.profile, endpoint.setup.model)
    if args.budget and not price:
        raise ConfigError(f"No price is known for {model}, so a budget cannot be kept. Set one, or leave --budget out.")
    chosen = [task for name, task in tasks().items() if not args.task or name in args.task]
    trial = _Trial(args, config, model, Budget(args.budget or DEFAULT_BUDGET))
    _tell(f"Tasks: {len(chosen)}, each {args.repeat} x under thrifty and keep, on {endpoint.setup.provider}/{model}.")
    if not args.scripted:
        _tell(_forecast(chosen, 2 * args.repeat, price, trial.budget.limit))
        _confirm(args.yes)
    stopped = asyncio.run(trial.go(chosen))
    print(trial.encoded(stopped).decode() if args.json else safe(trial.summary()))
    if stopped:
        _tell(f"keepwarm: {stopped} Finished runs kept: {len(trial.runs)}.")
    return 130 if stopped == _INTERRUPTED else int(bool(stopped))


class _Trial:
    def __init__(self, args: argparse.Namespace, config: Config, model: str, budget: Budget) -> None:
        self._args, self._config, self._model, self.budget = args, config, model, budget
        self.runs: list[Run] = []

    async def go(self, chosen: Sequence[Task]) -> str | None:
        """Why it stopped early, if it did."""
        working, stopped = asyncio.create_task(self._work(chosen)), None
        on_signals(asyncio.get_running_loop(), working.cancel)
        try:
            await working
        except asyncio.CancelledError:
            stopped = _INTERRUPTED
        except (KeepwarmError, OSError) as error:
            stopped = str(error)
        self._keep(stopped)
        return stopped

    async def _work(self, chosen: Sequence[Task]) -> None:
        total = 2 * len(chosen) * self._args.repeat
        for repeat in range(self._args.repeat):
            for index, task in enumerate(chosen):
                # The second of a pair finds the shared head cached, so the policies take turns at going first.
                for policy in POLICIES[:: -1 if (index + repeat) % 2 else 1]:
                    done = await attempt(task, policy, repeat, self._config, self.budget, self._args.scripted)
                    self.runs.append(done)
                    self._keep("The run was killed, or is still going.")
                    outcome = f"{'passed' if done.passed else 'failed'}, {done.calls} calls, {dollars(done.cost_usd)}"
                    _tell(f"[{len(self.runs)}/{total}] {task.name}, {policy}: {outcome}")

    def _keep(self, stopped: str | None) -> None:
        try:
            if self._args.out and self.runs:
                replace_file(self._args.out, self.encoded(stopped) + b"\n")
        except OSError as error:
            _tell(f"{self._args.out} cannot be written ({error.strerror}). The result will still be printed.")

    def encoded(self, stopped: str | None) -> bytes:
        label = "simulated" if self._args.scripted else "measured"
        summary = list(figures.summaries(self.runs))
        result = {"label": label, "model": self._model, "stopped": stopped, "spent_usd": self.budget.spent}
        return msgspec.json.encode(result | {"summary": summary, "runs": self.runs})

    def summary(self) -> str:
        if not self.runs:
            return "No run was finished."
        table = figures.table(list(figures.summaries(self.runs)))
        if self._args.scripted:
            return f"Simulated with a scripted solver. This checks the harness, and no real model.\n\n{table}"
        return f"Measured on {self._model}.\n\n{table}\n\n{figures.verdict(self.runs)}"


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
    _tell(_WARNING)
    if not given and sys.stdin.isatty():
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        given = sys.stdin.readline().strip().lower() in ("y", "yes")
    if not given:
        raise ConfigError("Nothing was run. --yes accepts this.")


def _tell(line: str) -> None:
    print(safe(line), file=sys.stderr)
