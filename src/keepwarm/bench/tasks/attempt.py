"""One attempt at one task, in a folder of its own, and the hidden tests that judge it."""

import os
import shlex
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Options
from keepwarm.assembly import assemble
from keepwarm.bench.caches import simulator
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import Direct, simulator_for
from keepwarm.bench.server import Server
from keepwarm.bench.tasks import solver
from keepwarm.bench.tasks.catalogue import Assignment, Task
from keepwarm.bench.workloads.acting import Actor
from keepwarm.config.load import Config, Layer
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Result
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.transport import Http, Post, Transport
from keepwarm.store.records import Exchange
from keepwarm.workspace import process
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import ShellCommand

POLICIES = ("thrifty", "keep")
LADDER = "ladder"  # `thrifty`, with an effort that goes up at each failed check
ARMS = (*POLICIES, LADDER)
MOST_STEPS = 25  # in one turn
_TEST_SECONDS = 30
_LEAST_TRIES = 3  # of a check
_EXAMPLES_PASSED = "the examples pass"
_PASSED = "the hidden tests ran to their end"  # a module that exits early gives status 0 too
_TESTS = """import sys
sys.path.insert(0, ".")
from {module} import *

def raises(error, function, *arguments):
    try:
        function(*arguments)
    except error:
        return True
    return False

{tests}
print({passed!r})
"""


class Run(Struct, frozen=True):
    task: str
    long: bool
    policy: str  # the arm
    repeat: int
    passed: bool
    cost_usd: float | None
    calls: int  # of the model
    seconds: float
    folds: int
    recalls: int
    errors: tuple[str, ...]  # of turns that hit a limit
    checks: int = 0  # runs of the check
    rung: str | None = None  # on which the ladder ended


class Budget(Struct):
    limit: float
    spent: float = 0.0

    def charge(self, exchange: Exchange) -> None:
        """Where the provider gave no cache counts, nothing is taken to be cached."""
        self.spent += (exchange.uncached_cost or 0) if exchange.cost is None else exchange.cost


class _Guard:
    """A transport that keeps to the budget, and tells a failure that is not the model's from one that is."""

    def __init__(self, inner: Transport, budget: Budget) -> None:
        self.failure: KeepwarmError | None = None
        self._inner = inner
        self._budget = budget

    async def send(self, post: Post) -> Completion:
        self.failure = None
        try:
            if self._budget.spent >= self._budget.limit:
                raise KeepwarmError(f"The budget of ${self._budget.limit:g} is spent. Raise --budget to go further.")
            return await self._inner.send(post)
        except KeepwarmError as error:
            overflow = isinstance(error, ProviderError) and error.kind == "overflow"
            self.failure = None if overflow else error
            raise

    async def close(self) -> None:
        await self._inner.close()


class Rules(Struct, frozen=True):
    """What all attempts have in common."""

    user: Config
    budget: Budget
    ladder: list[str]  # the rungs of that arm. With any, every arm has a check, so that they differ in effort alone
    scripted: str | None  # "pass" or "fail", for a solver in place of the model

    @property
    def arms(self) -> tuple[str, ...]:
        return ARMS if self.ladder else POLICIES

    def settings(self, arm: str, task: Task) -> Layer:
        settings: Layer = {"mode": "accept-edits", "context.policy": "keep" if arm == "keep" else "thrifty"}
        if self.ladder:
            settings["check.command"] = _test_command(task.change, task.change.examples, _EXAMPLES_PASSED)
            settings["check.tries"] = max(len(self.ladder), _LEAST_TRIES)
            settings["check.timeout"] = _TEST_SECONDS
        if arm == LADDER:
            settings["ladder"] = self.ladder
        return settings


async def require_valid_ladder(rules: Rules, task: Task, *, priced: bool) -> None:
    """Raises ConfigError before anything is spent, and not when the ladder's turn comes."""
    settings = rules.settings(LADDER, task)
    if priced:
        settings["budget.session"] = rules.budget.limit  # a rung without a price would escape the budget
    with TemporaryDirectory(prefix="keepwarm-") as name:
        folder = Path(name)
        await assemble(isolated(folder, folder / "home", settings, rules.user), Options()).close()


async def attempt(task: Task, arm: str, repeat: int, rules: Rules) -> Run:
    """Raises if the provider or the budget ends it, as that says nothing of the model."""
    with TemporaryDirectory(prefix="keepwarm-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        root = folder / "project"
        root.mkdir()
        for file, text in task.files().items():
            (root / file).write_bytes(text.encode())
        config = isolated(root, folder / "home", rules.settings(arm, task), rules.user)
        actor = Actor(root)
        guard = _Guard(_solver(actor, config) if rules.scripted else Http(), rules.budget)
        options = Options(yes=True, max_steps=MOST_STEPS, transport=guard, on_exchange=rules.budget.charge)
        agent = assemble(config, options)
        check = agent.settings.check.command
        turns = solver.turns(task)
        errors = []
        began = time.monotonic()
        try:
            for turn in turns:
                agent.set_check(check if turn is turns[-1] else "")  # only the last change is judged
                actor.begin(solver.claiming if rules.scripted == "fail" else turn.part)
                ended = await agent.turn(turn.text)
                if guard.failure:
                    raise KeepwarmError(ended.error or str(guard.failure))
                if ended.error:
                    errors.append(ended.error)
                for file in task.removed:
                    (root / file).unlink(missing_ok=True)
        finally:
            await agent.close()
            await guard.close()
        seconds = time.monotonic() - began
        return Run(
            task=task.name,
            long=task.document is not None,
            policy=arm,
            repeat=repeat,
            passed=await passes(task.change, root),
            cost_usd=agent.bill.cost,
            calls=agent.bill.requests,
            seconds=round(seconds, 2),
            folds=_folds(agent),
            recalls=_recalls(agent),
            errors=tuple(errors),
            checks=ended.check.tries if ended.check else 0,
            rung=agent.rung.text if agent.rung else None,
        )


def _folds(agent: Agent) -> int:
    breaks = [exchange.broke for exchange in agent.session.exchanges if exchange.broke]
    return sum(broke.cause == "fold" for broke in breaks)


def _recalls(agent: Agent) -> int:
    results = [change for change in agent.history.branch if isinstance(change, Result)]
    return sum(agent.history.call_of(result).name == "recall" for result in results)


def _solver(actor: Actor, config: Config) -> Transport:
    endpoint = resolve(config.settings(), config.env)
    return Direct(Server(actor, cache=simulator(simulator_for(endpoint))))


async def passes(change: Assignment, root: Path) -> bool:
    """The tests are never on the disk, and the code under test gets none of the user's environment."""
    command = _test_command(change, change.tests, _PASSED)
    env = {"PATH": os.defpath}
    capture = Capture(root.parent / "tests.log", secrets=())
    ended = await process.run(ShellCommand(command, root, env), capture, timeout=_TEST_SECONDS)
    return ended.status == 0 and (ended.head + ended.tail).rstrip().endswith(_PASSED)


def _test_command(change: Assignment, tests: str, passed: str) -> str:
    script = _TESTS.format(module=change.name, tests=tests, passed=passed)
    return shlex.join([sys.executable, "-ISB", "-c", script])
