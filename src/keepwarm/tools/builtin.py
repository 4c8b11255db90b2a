"""The tools that every session has, in the order that the head declares them."""

from typing import Any

from keepwarm.tools import edit, fetch, jobs, plan, ports, read, recall, search, shell, todo, write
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
    return [*declared, jobs.JobsTool(), todo.Todo(), fetch.Fetch(), plan.ProposePlan(), ports.OpenPort()]
