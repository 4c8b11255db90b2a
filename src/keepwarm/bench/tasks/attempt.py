"""One attempt at one task, in a folder of its own, and the hidden tests that judge it."""

import os
import shlex
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keepwarm.agent.bill import Bill
from keepwarm.agent.options import Options
from keepwarm.assembly import assemble
from keepwarm.bench.caches import simulator
from keepwarm.bench.isolation import isolated
from keepwarm.bench.offline import Direct, simulator_for
from keepwarm.bench.server import Server
from keepwarm.bench.tasks import solver
from keepwarm.bench.tasks.catalogue import Assignment, Task
from keepwarm.bench.workloads.acting import Actor
from keepwarm.config.load import Config
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Result
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.transport import Http, Post, Transport
from keepwarm.store.records import Exchange
from keepwarm.workspace import process

POLICIES = ("thrifty", "keep")
LADDER = "ladder"  # `thrifty`, with an effort that goes up at each failed check
ARMS = (*POLICIES, LADDER)
MOST_STEPS = 25  # in one turn
_TEST_SECONDS = 30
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
    policy: str
    repeat: int
    passed: bool
    cost_usd: float | None
    calls: int  # of the model
    seconds: float
    folds: int
    recalls: int
    errors: tuple[str, ...]  # of turns that hit a limit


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
        self._inner, self._budget = inner, budget

    async def send(self, post: Post) -> Completion:
        self.failure = None
        try:
            if self._budget.spent >= self._budget.limit:
                raise KeepwarmError(f"The budget of ${self._budget.limit:g} is spent. Raise --budget to go further.")
            return await self._inner.send(post)
        except KeepwarmError as error:
            self.failure = None if isinstance(error, ProviderError) and error.kind == "overflow" else error
            raise

    async def close(self) -> None:
        await self._inner.close()


async def attempt(task: Task, policy: str, repeat: int, user: Config, budget: Budget, scripted: str | None) -> Run:
    """Raises if the provider or the budget ends it, as that says nothing of the model."""
    with TemporaryDirectory(prefix="keepwarm-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        root, actor = folder / "project", Actor(folder / "project")
        root.mkdir()
        for file, text in task.files().items():
            (root / file).write_bytes(text.encode())
        config = isolated(root, folder / "home", {"context.policy": policy, "mode": "accept-edits"}, user)
        guard, errors = _Guard(_solver(actor, config) if scripted else Http(), budget), []
        agent = assemble(config, Options(yes=True, max_steps=MOST_STEPS, transport=guard, on_exchange=budget.charge))
        began = time.monotonic()
        try:
            for turn in solver.turns(task):
                actor.begin(solver.claiming if scripted == "fail" else turn.part)
                errors.append((await agent.turn(turn.text)).error)
                if guard.failure:
                    raise KeepwarmError(errors[-1] or str(guard.failure))
                for file in task.removed:
                    (root / file).unlink(missing_ok=True)
        finally:
            await agent.close()
            await guard.close()
        seconds, history, bill = time.monotonic() - began, agent.history, Bill.of(agent.session.exchanges)
        return Run(
            task.name,
            bool(task.document),
            policy,
            repeat,
            await passes(task.change, root),
            bill.cost,
            bill.requests,
            round(seconds, 2),
            folds=sum(bool(e.broke and e.broke.cause == "fold") for e in agent.session.exchanges),
            recalls=sum(history.call_of(e).name == "recall" for e in history.branch if isinstance(e, Result)),
            errors=tuple(filter(None, errors)),
        )


def _solver(actor: Actor, config: Config) -> Transport:
    return Direct(Server(actor, cache=simulator(simulator_for(resolve(config.settings(), config.env)))))


async def passes(change: Assignment, root: Path) -> bool:
    """The tests are never on the disk, and the code under test gets none of the user's environment."""
    script = _TESTS.format(module=change.name, tests=change.tests, passed=_PASSED)
    command = shlex.join([sys.executable, "-ISB", "-c", script])
    env = {"PATH": os.defpath}
    ended = await process.run(command, cwd=root, env=env, timeout=_TEST_SECONDS, spill=root.parent / "tests.log")
    return ended.status == 0 and (ended.head + ended.tail).rstrip().endswith(_PASSED)
