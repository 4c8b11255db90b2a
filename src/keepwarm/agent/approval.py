"""Whether one call may run: the policy's verdict, and the user's answer where that calls for one."""

from collections.abc import Awaitable, Callable

from keepwarm.agent import questions
from keepwarm.agent.extension import Doubt
from keepwarm.agent.questions import Questions
from keepwarm.agent.views import ShownCall
from keepwarm.permissions.policy import Access, Mode, Policy, Verdict
from keepwarm.tools.outcome import Refusal
from keepwarm.tools.question import Answer, Change

_UNATTENDED = (
    "Nobody can give it in this run. Do what you can without it, and tell the user that --yes or a rule in "
    "permissions.allow would let it run."
)


class Declined(Refusal):
    """The user said no."""

    def __init__(self, answer: Answer) -> None:
        said = f"They say: {answer.feedback}" if answer.feedback else "Do not try it another way."
        reason = f"You refused it: {answer.feedback}" if answer.feedback else "You refused it."
        super().__init__("user", reason, f"The user refused this call. {said}")
        self.answer = answer


class Approval:
    def __init__(
        self,
        policy: Policy,
        asking: Questions,
        yes: bool,
        save_rules: Callable[[tuple[str, ...]], None],
        set_mode: Callable[[Mode], None],
    ) -> None:
        """`yes` approves whatever would be asked."""
        self._policy = policy
        self._asking = asking
        self._yes = yes
        self._save_rules = save_rules
        self._set_mode = set_mode

    async def permit(
        self,
        call_id: str,
        call: ShownCall,
        access: Access,
        preview: Callable[[], Change | None],
        before_question: Callable[[str], Awaitable[None]],
    ) -> Verdict:
        """The verdict under which the call runs. Raises Refusal if it may not."""
        verdict = self._policy.judge(access)
        if verdict.action == "ask":
            await before_question(verdict.reason)
        if verdict.action == "ask" and self._asking.can_ask("call"):
            async with self._asking.alone() as ask:
                verdict = self._policy.judge(access)  # an answer given meanwhile may have settled it
                if verdict.action == "ask":
                    offer_mode = self._policy.accept_edits_would_allow(access)
                    question = questions.about_call(
                        call_id, call, verdict.reason, verdict.rules, preview(), offer_mode=offer_mode
                    )
                    return self._heeded(await ask(question), verdict)
        if verdict.action == "deny":
            raise Refusal(verdict.cause or "rule", verdict.reason, f"Refused. {verdict.reason} {verdict.advice}")
        if verdict.action == "ask":
            message = f"Refused. {verdict.reason} {_UNATTENDED} {verdict.advice}".rstrip()
            raise Refusal("unattended", verdict.reason, message)
        return verdict

    async def settle(
        self, call_id: str, call: ShownCall, access: Access, doubt: Doubt, preview: Callable[[], Change | None]
    ) -> None:
        """Ask about an extension's doubt. A call that the policy asks about or denies needs no second question."""
        if self._yes or self._policy.judge(access).action != "allow":
            return
        answer = await self._asking.ask(questions.about_call(call_id, call, doubt.reason, change=preview()))
        if answer is None:
            raise Refusal("unattended", doubt.reason, f"Refused. {doubt.reason}\nNobody can approve it in this run.")
        if not answer.allow:
            raise Declined(answer)

    def _heeded(self, answer: Answer, verdict: Verdict) -> Verdict:
        if not answer.allow:
            raise Declined(answer)
        if answer.always and verdict.rules:
            self._save_rules(verdict.rules)
        if answer.choice == questions.ACCEPT_EDITS:
            self._set_mode("accept-edits")
        return Verdict("allow")
