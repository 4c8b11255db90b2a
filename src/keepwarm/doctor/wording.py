"""Phrases that the doctor's text and the report's page share."""

import time

from keepwarm.agent.bill import dollars
from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.culprits import EXPLANATIONS
from keepwarm.doctor.findings import Miss


def money(amount: float | None) -> str:
    return "unknown" if amount is None else dollars(amount)


def coverage(priced: int, requests: int) -> str:
    """What follows a cost that leaves some requests out."""
    return f" (for {priced:,} of {requests:,} requests)" if 0 < priced < requests else ""


def when(seconds: float | None) -> str:
    return "" if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def where(miss: Miss) -> str:
    place = miss.path if miss.offset is None else f"{miss.path}, byte {miss.offset:,}"
    return "; ".join(filter(None, (place, miss.detail)))


def finding(miss: Miss, many: bool) -> str:
    """Expiries are grouped by agent, as their remedy is."""
    words = EXPLANATIONS[miss.culprit].finding
    return f"{words} in {miss.agent}" if many and miss.cause == "expiry" else words


def which(miss: Miss, many: bool) -> str:
    return f"request {miss.request} of {miss.agent} {miss.session}" if many else f"request {miss.request}"


def saving(advice: Advice) -> str:
    """A sentence on what the advice is worth."""
    if advice.kind != "policy":
        return f"Saves {'up to ' if advice.at_most else ''}{dollars(advice.saving_usd)}."
    if advice.saving_usd > 0:
        outcome = f"{dollars(advice.saving_usd)} less"
    elif advice.saving_usd < 0:
        outcome = f"{dollars(-advice.saving_usd)} more"
    else:
        outcome = "no saving"
    misses = f"Edits that would have missed folded text, and read it again: {advice.misses or 0:,}."
    return f"The bill would be {dollars(advice.cost_usd)}: {outcome}. {misses}"
