"""Settings in layers, lowest first: the user's file, the project's, a resumed session's choices, environment, flags.

A project has a layer for each folder from the top of its repository down to where the user started.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from keepwarm.config import claude, codex, layers, other_agents
from keepwarm.config.claude import ClaudeSettings, HookTable
from keepwarm.config.codex import CodexRules
from keepwarm.config.folders import Folders
from keepwarm.config.layers import KEYS, RULE_KEYS, Layer
from keepwarm.config.project import folders_up, or_from_main_checkout
from keepwarm.config.rules import in_each_folder
from keepwarm.config.settings import Settings, variable
from keepwarm.config.trust import granted
from keepwarm.errors import nearest
from keepwarm.permissions.patterns import Rule, parse_rule
from keepwarm.prompt.gate import merged
from keepwarm.workspace.found import FoundFile, short_name
from keepwarm.workspace.layout import Layout, OtherAgents, ProjectFolder

__all__ = ["Config", "Layer", "load", "nested"]

_HARMLESS = (
    "model",
    "effort",
    "subagents.model",
    "max_output",
    "language",
    "permissions.deny",
    "permissions.ask",
    "context.",
    "cache.",
    "reasoning.",
    "terminal.",
    "network.",
)
OF_ONE_PROVIDER = ("model", "api_key", "base_url", "effort", "pin", "service_tier", "headers", "body")


class Config(Struct, frozen=True):
    """All that a run knows of its surroundings."""

    root: Path  # where the user started
    env: Mapping[str, str]
    folders: Folders
    trusted: bool  # the whole project is; a subfolder may be trusted alone
    files: tuple[Layer, ...]
    given: tuple[Layer, ...]  # environment and flags
    project: tuple[ProjectFolder, ...] = ()  # from the root up; by default, the root alone
    others: OtherAgents = OtherAgents()
    claude: ClaudeSettings = field(default_factory=ClaudeSettings)
    codex: CodexRules = field(default_factory=CodexRules)
    # What the settings of the folders above the root hold that is tied to those folders.
    outer_rules: tuple[Rule, ...] = ()
    outer_hooks: tuple[HookTable, ...] = ()
    found: tuple[FoundFile, ...] = ()  # Keepwarm's own settings files

    @property
    def layout(self) -> Layout:
        project = self.project or (ProjectFolder(self.root, self.trusted),)
        return Layout(project, self.folders.home, self.folders.config, tuple(self.folders.own), self.others)

    @property
    def command_env(self) -> Mapping[str, str]:
        """For the programs that a session starts. The endpoint and its key are chosen by `env` alone."""
        return {**self.env, **self.claude.variables}

    def settings(self, resumed: Layer | None = None, chosen: Layer | None = None) -> Settings:
        """`resumed` is what a stored session last used; `chosen`, what the user has picked since this run began."""
        flat: Layer = {"mode": self.claude.mode} if self.claude.mode else {}
        for layer in _for_one_provider([*self.files, resumed or {}], self.given, chosen or {}):
            for key, value in layer.items():
                flat[key] = _combined(key, flat[key], value) if key in flat else value
        # The provider runs a web search itself, so no single one can be refused or asked about.
        rules = (*self.claude.rules, *self.outer_rules, *_rules_in(flat))
        if any(rule.name == "WebSearch" and rule.restricts for rule in rules):
            flat["web.search"] = False
        return msgspec.convert(nested(flat), Settings, strict=False)

    def further_rules(self, settings: Settings) -> list[Rule]:
        """All permission rules but the allow and deny lists of `settings`."""
        asking = [parse_rule(text, "ask") for text in settings.permissions.ask]
        above = [folder.path for folder in self.project[1:]]
        users = _rules_in(self.files[0]) if self.files else []
        repeated = [copy for rule in users for copy in in_each_folder(rule, above)]
        return [*asking, *repeated, *self.outer_rules, *self.claude.rules, *self.codex.rules]

    def mistyped(self) -> Iterator[str]:
        """A warning for each variable that is nearly a setting's. Other programs may use the prefix too."""
        known = {variable(key).removeprefix("KEEPWARM_") for key in KEYS} | {"HOME"}
        for name in self.env:
            own = name.removeprefix("KEEPWARM_")
            if own == name or own in known:
                continue
            hint = nearest(own, known, 0.8)
            if hint:
                yield f"{name} is not a setting, and is ignored.{hint}"


class _ProjectSettings(Struct):
    """What the folders of a project set, the outermost first."""

    layers: list[Layer] = field(default_factory=list)
    outer_rules: list[Rule] = field(default_factory=list)
    outer_hooks: list[HookTable] = field(default_factory=list)
    found: list[FoundFile] = field(default_factory=list)


def load(root: Path, env: Mapping[str, str], flags: Layer | None = None, *, trust: bool = False) -> Config:
    folders = Folders.of(env)
    project = _project_folders(root, folders, trust)
    user_file = folders.config / "config.toml"
    own = _ProjectSettings([layers.from_file(user_file)])
    if user_file.exists():
        own.found.append(FoundFile(user_file, "settings", True))
    for folder in reversed(project):
        _add_folder(own, folder, project, folders)
    given = (layers.from_environment(env), layers.from_tables(flags or {}, "the options"))
    others = other_agents.locate(
        env,
        folders.home,
        read_homes=_last([*own.layers, *given], "other_agents.home", True),
        managed=_last([*own.layers, *given], "other_agents.managed", ""),
    )
    layout = Layout(project, folders.home, folders.config, others=others)
    return Config(
        root,
        env,
        folders,
        trusted=project[-1].trusted,
        files=tuple(own.layers),
        given=given,
        project=project,
        others=others,
        claude=claude.read(layout),
        codex=codex.read(layout),
        outer_rules=tuple(own.outer_rules),
        outer_hooks=tuple(own.outer_hooks),
        found=tuple(own.found),
    )


def _project_folders(root: Path, folders: Folders, trust: bool) -> tuple[ProjectFolder, ...]:
    """Trust in a folder covers what is below it, and not what is above."""
    found = []
    for path in reversed(folders_up(root, folders.home)):
        trust = granted(folders, path).trusted or trust
        found.append(ProjectFolder(path, trust))
    return tuple(reversed(found))


def _add_folder(
    own: _ProjectSettings, folder: ProjectFolder, project: Sequence[ProjectFolder], folders: Folders
) -> None:
    root = project[0].path
    path = or_from_main_checkout(folder.path / ".keepwarm" / "config.toml", project[-1].path)
    name = short_name(path, root, folders.home)
    is_the_users = path == folders.config / "config.toml"
    written = {} if is_the_users else layers.from_file(path)
    usable = {key: value for key, value in written.items() if folder.trusted or _is_harmless(key, value)}
    if written:
        where = "" if folder.path == root else f" in {name}"
        withheld = tuple(f"the setting {key}{where}" for key in written if key not in usable)
        own.found.append(FoundFile(path, "settings", bool(usable), withheld=withheld))
    grants = granted(folders, folder.path)
    saved_rules = {key: list(grants.rules(effect)) for key, effect in RULE_KEYS.items()}
    saved = layers.from_tables(saved_rules, "the saved rules")
    if folder.path == root:
        own.layers += [usable, saved]
        return
    own.outer_rules += _rules_in(usable, folder.path, name)
    own.outer_rules += _rules_in(saved, folder.path, f"the saved rules of {folder.path}")
    if "hooks" in usable:
        own.outer_hooks.append(HookTable(usable["hooks"], path, folder.path, trusted=True, is_claudes=False))
    own.layers.append({key: value for key, value in usable.items() if key not in (*RULE_KEYS, "hooks")})


def _for_one_provider(saved: Sequence[Layer], given: Sequence[Layer], chosen: Layer) -> Iterator[Layer]:
    """The layers, lowest first, less what they hold for another provider than the last one named.

    A key or an address that was saved for one provider must not be used with another. The environment's key may
    follow a flag to another provider, but only at the address given with it.
    """
    every = [*saved, *given, chosen]
    named = [layer["provider"] for layer in every if layer.get("provider")]
    provider = named[-1] if named else None
    meant_for = None
    for index, layer in enumerate(every):
        meant_for = layer.get("provider") or meant_for
        is_for_another = meant_for not in (None, provider)
        is_earlier_choice = index < len(saved) or bool(chosen)
        has_vendor_address = "provider" in layer and "base_url" not in layer
        if is_for_another and (is_earlier_choice or has_vendor_address):
            yield {key: value for key, value in layer.items() if key not in OF_ONE_PROVIDER}
        else:
            yield layer


def _rules_in(layer: Layer, base: Path | None = None, source: str = "") -> list[Rule]:
    return [
        parse_rule(text, effect, base=str(base or ""), source=source)
        for key, effect in RULE_KEYS.items()
        for text in layer.get(key, ())
    ]


def _last(layers: Sequence[Layer], key: str, default: Any) -> Any:
    return next((layer[key] for layer in reversed(layers) if key in layer), default)


def nested(flat: Layer) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, value in flat.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        tables = merged(tables, value)
    return tables


def _combined(key: str, lower: Any, upper: Any) -> Any:
    """Rules and hooks add up and tables merge, so that no layer can drop a deny rule of another."""
    if isinstance(lower, list) and key in RULE_KEYS:
        return lower + upper
    if key == "hooks":
        return {event: lower.get(event, []) + upper.get(event, []) for event in lower | upper}
    return merged(lower, upper) if isinstance(lower, dict) else upper


def _is_harmless(key: str, value: object) -> bool:
    """Whether a project may set this before it is trusted."""
    if key == "mode":
        return value in ("plan", "readonly")
    if key == "skills.restrict":
        return value is True
    return key.startswith(_HARMLESS)
