"""The tools that every session has, in the order that the head declares them."""

from typing import Any

from keepwarm.tools import ask, edit, fetch, jobs, patch, plan, ports, read, recall, search, shell, todo, write
from keepwarm.tools.base import BaseTool


def built_in() -> list[BaseTool[Any]]:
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
    return declared + further
