"""Leaving plan mode, with the user's consent."""

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, Context, FreeTool, Output


class _Plan(Arguments, frozen=True):
    plan: str


class ProposePlan(FreeTool[_Plan]):
    """Neither --yes nor a rule can accept a plan. The note that opens plan mode names this tool."""

    name = "propose_plan"
    description = "In plan mode, put your plan to the user, in Markdown."
    arguments = _Plan

    async def run(self, args: _Plan, context: Context) -> Output:
        if context.workspace.policy.mode != "plan":
            raise ToolError("Plan mode is off, so there is nothing to approve. Go ahead with the work.")
        answer = await context.propose(args.plan)
        if answer is None:
            text = "Nobody is there to accept it, so plan mode stays on. Give the plan as your answer, and stop."
            return Output(text, for_user="Nobody is there to accept the plan.")
        if not answer.allow:
            said = answer.feedback or "stop here and wait for me."
            text = f"Not accepted; plan mode stays on. The user says: {said}"
            return Output(text, for_user=f"Not accepted. {answer.feedback}".strip())
        context.set_mode("accept-edits" if answer.always else "ask")
        amendment = f" They add: {answer.feedback}" if answer.feedback else ""
        return Output(f"The user accepted the plan. Carry it out.{amendment}", lasting="plan", for_user="Accepted.")
