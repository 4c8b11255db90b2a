"""Putting a question to the user."""

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, Context, FreeTool, Output
from keepwarm.tools.question import Inquiry, Suggestion

MOST_QUESTIONS = 8
MOST_OPTIONS = 9
_DECIDE = "Decide for yourself, and say in your answer what you chose."


class _Option(Arguments, frozen=True):
    label: str
    description: str = ""
    example: str = ""


class _OneQuestion(Arguments, frozen=True):
    question: str
    options: list[str | _Option] | None = None
    multiple: bool = False


class _Ask(_OneQuestion, frozen=True):
    question: str = ""
    questions: list[_OneQuestion] | None = None


class Ask(FreeTool[_Ask]):
    """Neither --yes nor a rule can answer for the user."""

    name = "ask"
    description = "Ask the user, who may also answer in their own words."
    arguments = _Ask
    undeclared = ("multiple", "questions")
    required = ("question",)
    listed = True

    async def run(self, args: _Ask, context: Context) -> Output:
        given = [args] if args.question else []
        inquiries = [_inquiry(one) for one in (*given, *(args.questions or ()))]
        if not 0 < len(inquiries) <= MOST_QUESTIONS:
            raise ToolError(f"Not asked: give a question, and at most {MOST_QUESTIONS} in one call.")
        for_model, for_user = [], []
        for inquiry in inquiries:
            answer = await context.ask(inquiry)
            if answer is None:
                return Output(f"Nobody is there to answer. {_DECIDE}", for_user="Nobody is there to answer.")
            # The question is said again, since its call may be folded and the answer never is.
            if not answer.allow:
                for_model.append(f"{inquiry.text}\nThe user gave no answer. Stop here and wait for their message.")
                for_user.append("Not answered.")
                break
            said = (
                f"The user answers: {answer.feedback}" if answer.feedback else f"The user leaves it to you. {_DECIDE}"
            )
            for_model.append(f"{inquiry.text}\n{said}")
            for_user.append(answer.feedback or "Left to the model.")
        return Output("\n\n".join(for_model), for_user="\n".join(for_user))


def _inquiry(given: _OneQuestion) -> Inquiry:
    options = [_Option(one) if isinstance(one, str) else one for one in given.options or ()]
    if len(options) > MOST_OPTIONS:
        raise ToolError(f"Not asked: a question takes up to {MOST_OPTIONS} options. Offer the likeliest.")
    if not given.question.strip() or not all(option.label.strip() for option in options):
        raise ToolError("Not asked: the question or one of its options is empty.")
    choices = tuple(Suggestion(one.label, f"{one.description} {one.example}".strip()) for one in options)
    return Inquiry(given.question, choices, given.multiple)
