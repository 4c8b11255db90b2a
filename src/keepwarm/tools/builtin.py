"""The tools that every session has, in the order that the head declares them."""

from collections.abc import Iterator
from typing import Any

from keepwarm.tools.base import BaseTool


def built_in() -> Iterator[BaseTool[Any]]:
    """They are imported only when the first is taken, since that would be a noticeable part of start-up."""
    from keepwarm.tools import ask, edit, fetch, jobs, patch, plan, ports, read, recall, search, shell, todo, write

    declared: list[BaseTool[Any]] = [
        read.Read(),
        edit.Edit(),
        write.Write(),
        shell.ShellTool(),
        search.Search(),
        recall.Recall(),
    ]
    further: list[BaseTool[Any]] = [
        patch.ApplyPatch(),
        jobs.JobsTool(),
        todo.Todo(),
        fetch.Fetch(),
        ask.Ask(),
        plan.ProposePlan(),
        ports.OpenPort(),
    ]
    yield from declared + further
