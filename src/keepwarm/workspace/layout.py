"""The folders in which instructions, settings and definitions are looked for."""

import os
from pathlib import Path

from msgspec import Struct

from keepwarm.workspace.grants import AGENT_FILES, AGENT_FOLDERS, agent_places


def visible_names(folder: Path | str) -> list[str]:
    """Sorted, and without the hidden ones. Empty if it is no folder or cannot be read."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


class ProjectFolder(Struct, frozen=True):
    """The folder where the user started, or one around it in the same repository."""

    path: Path
    trusted: bool


class OtherAgents(Struct, frozen=True):
    """Where other agents keep what holds in every project. None stands for a place that is not read."""

    claude: Path | None = None  # ~/.claude
    claude_state: Path | None = None  # ~/.claude.json
    claude_managed: Path | None = None  # an administrator's
    codex: Path | None = None  # ~/.codex
    shared: Path | None = None  # ~/.agents

    @property
    def homes(self) -> list[Path]:
        return [folder for folder in (self.claude, self.codex, self.shared) if folder]


class Layout(Struct, frozen=True):
    project: tuple[ProjectFolder, ...]  # from where the user started up to the top of the repository
    home: Path
    user: Path  # Keepwarm's user folder
    private: tuple[Path, ...] = ()  # all of Keepwarm's own folders
    others: OtherAgents = OtherAgents()

    @property
    def root(self) -> Path:
        return self.project[0].path

    @property
    def repository(self) -> Path:
        return self.project[-1].path

    def trusts(self, path: Path) -> bool:
        return any(folder.trusted and path.is_relative_to(folder.path) for folder in self.project)

    def granting_places(self) -> list[Path]:
        """What grants or starts something here, and may not be known for that by its name."""
        others = self.others
        found = [*others.homes, *filter(None, [others.claude_state, others.claude_managed])]
        moved = [place for place in found if place.name not in (*AGENT_FOLDERS, *AGENT_FILES)]
        between = self.project[1:-1]  # the guards know of the root and of the repository's top
        return moved + [Path(place) for folder in between for place in agent_places(str(folder.path))]

    def is_a_home(self, folder: Path) -> bool:
        """Whether a folder such as .claude is the user's own, and so no project's, wherever the user started."""
        return folder.parent in (self.home, self.home.resolve()) or folder in self.others.homes
