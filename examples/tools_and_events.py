"""Python functions as tools, an approval callback, and events as they happen."""

import asyncio
from typing import Literal

from keepwarm import Answer, Question, Session, SystemPrompt, events

TICKETS = {7: {"title": "Add a greeting to hello.txt", "state": "open"}}


def ticket(number: int) -> dict[str, str]:
    """Look a ticket up."""
    return TICKETS[number]


async def move_ticket(number: int, state: Literal["open", "closed"]) -> str:
    """Change the state of a ticket."""
    TICKETS[number]["state"] = state
    return f"Ticket {number} is {state}."


def approve(question: Question) -> bool | Answer:
    if question.change and question.change.path.suffix == ".txt":
        return True
    return Answer(allow=False, feedback="Change only .txt files.")


async def main() -> None:
    system = SystemPrompt(static="You resolve tickets with the smallest change that will do.")
    async with Session(system=system, tools=[ticket], approve=approve) as session:
        async for event in session.stream("Resolve ticket 7."):
            match event:
                case events.TextDelta():
                    print(event.text, end="", flush=True)
                case events.ToolStarted():
                    print(f"[{event.name}]")
                case events.TurnEnded():
                    print(f"\n[{event.error or event.status}]")

        session.add_tool(move_ticket)  # Announced at the end of the conversation, so the cache is kept.
        await session.send("Close the ticket.")
    print(f"Ticket 7 is {TICKETS[7]['state']}.")


asyncio.run(main())
