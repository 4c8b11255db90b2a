"""Run commands under bubblewrap, so that they need no approval.

A sandboxed command writes only to the working folders and to a scratch folder, and reaches no other machine.

    mounts.py       what it can see and change
    scratch.py      its /tmp, and how the other tools find the same files
    network.py      the loopback that one session's commands share
    leftovers.py    the files that it must not leave behind, which no mount can forbid
    confinement.py  the watch over one command
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from keepwarm.private import make_folder
from keepwarm.workspace.sandbox.bubblewrap import available, isolating
from keepwarm.workspace.sandbox.network import SandboxNetwork
from keepwarm.workspace.sandbox.scratch import Scratch
from keepwarm.workspace.sandbox.walker import FolderWalker

if TYPE_CHECKING:
    from keepwarm.workspace.sandbox.confinement import Confinement
    from keepwarm.workspace.sandbox.mounts import Bounds

__all__ = ["Sandbox", "available"]


class Sandbox:
    """What the sandboxed commands of one session share. Nothing is made or started until the first of them runs."""

    def __init__(self, name: str, store: Path) -> None:
        """`store` is a folder for its own files, where no command can reach."""
        self.scratch = Scratch(name)
        self.network = SandboxNetwork()
        self._store = store
        self._walker = FolderWalker()
        self._live: list[Confinement] = []
        self._news: list[str] = []
        self._lock = threading.Lock()

    @asynccontextmanager
    async def confine(self, bounds: "Bounds") -> AsyncIterator["Confinement"]:
        """Prepare for one command, which is to be started within the block."""
        from keepwarm.workspace.sandbox import mounts
        from keepwarm.workspace.sandbox.confinement import Confinement
        from keepwarm.workspace.sandbox.leftovers import Baseline

        await self.sweep()  # or what a running command has just made would count as having been there
        make_folder(self._store)
        aside = str(self._store / "set-aside")
        baseline = await asyncio.to_thread(
            Baseline.take, bounds.folders, bounds.home, self._walker, aside, bounds.granting
        )
        view = await asyncio.to_thread(mounts.arguments, bounds, baseline, self._walker, self.scratch, str(self._store))
        wrap = isolating(self.network.entrance()) + view
        confinement = Confinement(wrap, baseline, self._walker, self.scratch, self._tell)
        self._live.append(confinement)
        try:
            yield confinement
        finally:
            confinement.drop_if_unused()

    async def sweep(self) -> None:
        """Set aside at once whatever running commands, or those just ended, must not leave behind."""
        for confinement in list(self._live):
            await asyncio.to_thread(confinement.sweep)
        self._live = [confinement for confinement in self._live if not confinement.is_over]

    async def make_way(self, path: str) -> None:
        """Before an approved edit, stop any command whose sweeps would take that file for its own."""
        for confinement in list(self._live):
            await confinement.make_way(os.path.realpath(path))

    def news(self) -> list[str]:
        """What has been set aside or stopped since the last call, in words for the user and the model alike."""
        with self._lock:
            news, self._news = self._news, []
        return news

    async def close(self) -> None:
        if self._live:
            await asyncio.gather(*(confinement.stop() for confinement in self._live))
        self.network.close()
        self.scratch.remove_if_unused()

    def _tell(self, sentence: str) -> None:
        with self._lock:
            if sentence not in self._news:
                self._news.append(sentence)
