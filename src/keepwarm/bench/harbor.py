"""Keepwarm as an agent of Harbor, which runs Terminal-Bench and SWE-bench. Needs the `harbor` extra and Python 3.12.

    harbor run --agent keepwarm.bench.harbor:Keepwarm --model anthropic/claude-sonnet-5-6 ...

The Keepwarm that runs in the task's container is a copy of this one. Its session is stored among Harbor's logs, so the
trajectory and the bill can be read here afterwards, even if Harbor stopped the agent at its time limit.
"""

import json
import shlex
import shutil
from importlib.metadata import requires
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, Env, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

import keepwarm
from keepwarm.agent.bill import Bill
from keepwarm.bench import data
from keepwarm.export.atif import trajectory
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession

_INSTALLED = "/installed-agent/keepwarm"
_PROGRAM = f'PATH="{_INSTALLED}/bin:$PATH" keepwarm'  # with skip_install, the one that the image has
_HOME = "keepwarm"  # among the agent's logs
# A limit that the experimenter set is an outcome. As an error, Harbor could retry the trial and forget its cost.
_ENDED_AT_A_LIMIT = '"stop_reason":"(budget|check|max_steps)"'
# Some tasks are judged by a server that is still up, and Keepwarm ends what its commands have left running.
_OUTLIVING = (
    "Jobs, and whatever your commands leave running, are stopped when you answer. "
    "Start anything that must go on running after that with: setsid -f COMMAND </dev/null >LOG 2>&1"
)


class KeepwarmOptions(InstalledAgentOptions):
    """What `--ak NAME=VALUE` sets. Any other setting is a variable: `--ae KEEPWARM_NAME=VALUE`."""

    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    max_steps: Annotated[int | None, Cli("--max-steps")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = None
    check: Annotated[str | None, Cli("--check")] = None
    ladder: Annotated[str | None, Cli("--ladder")] = None
    policy: Annotated[str | None, Env("KEEPWARM_CONTEXT_POLICY")] = None


class Keepwarm(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, base_url=True, reasoning_effort=True)
    MODEL_CONNECTION = ModelConnectionSpec()
    options_model = KeepwarmOptions

    @staticmethod
    def name() -> str:
        return "keepwarm"

    def get_version_command(self) -> str:
        return f"{_PROGRAM} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("keepwarm ")

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl"))
        with TemporaryDirectory(prefix="keepwarm-") as folder:
            _pack(Path(folder))
            await self.exec_as_root(environment, f"mkdir -p {_INSTALLED}")
            await environment.upload_dir(folder, _INSTALLED)
        await self.exec_as_root(environment, f"sh {_INSTALLED}/install.sh")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = self.environment_logs_dir
        # As a file, since an instruction may be longer than an argument can be, or look like a flag.
        prompt = f"{logs}/instruction.txt"
        await self._upload_config_text(environment, content=instruction, remote_path=prompt, filename="instruction.txt")
        # Not to stdout: Harbor names a failure by words there, such as "rate limit", which any task may hold.
        events = shlex.quote(f"{logs}/events.jsonl")
        flags = f"--append-system-prompt {shlex.quote(_OUTLIVING)} {self.build_cli_flags()}"
        work = f"{_PROGRAM} -p --yes --json {flags} < {shlex.quote(prompt)} > {events}"
        at_a_limit = f"tail -n 1 {events} | grep -qE {shlex.quote(_ENDED_AT_A_LIMIT)}"
        await self.exec_as_agent(environment, f"{work} || {at_a_limit}", env=self._settings())

    def populate_context_post_run(self, context: AgentContext) -> None:
        logs = catalogue.newest_first(self.logs_dir / _HOME / "sessions", "*/*.jsonl")
        if not logs:
            return  # it never started, and Harbor has the reason
        session = StoredSession.read(logs[0])
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory(session), indent=2), encoding="utf-8")
        bill = Bill.of(session.exchanges)
        context.n_input_tokens = bill.usage.prompt
        context.n_cache_tokens = bill.usage.read
        context.n_output_tokens = bill.usage.output
        context.cost_usd = bill.cost

    def _settings(self) -> dict[str, str]:
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("Name the model with its provider, as in --model anthropic/claude-sonnet-5-6.")
        connection = self.model_connection
        settings = {
            "KEEPWARM_HOME": f"{self.environment_logs_dir}/{_HOME}",
            "KEEPWARM_PROVIDER": provider,
            "KEEPWARM_MODEL": model,
            "KEEPWARM_API_KEY": connection.api_key,
            "KEEPWARM_BASE_URL": connection.execution_base_url,
            **self.compile_env_vars(),
        }
        return {name: value for name, value in settings.items() if value}


def _pack(folder: Path) -> None:
    """This package, what it depends on, and the script that installs both."""
    package = Path(keepwarm.__file__).parent
    shutil.copytree(package, folder / "keepwarm", ignore=shutil.ignore_patterns("__pycache__"))
    needed = [requirement for requirement in requires("keepwarm") or () if "extra ==" not in requirement]
    (folder / "requirements.txt").write_text("\n".join(needed), encoding="utf-8")
    (folder / "install.sh").write_bytes(data.FOLDER.joinpath("install.sh").read_bytes())
