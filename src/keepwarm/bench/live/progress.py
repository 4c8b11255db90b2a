"""What a run prints on stderr as it goes."""

from keepwarm.agent.bill import count, percent
from keepwarm.bench.arguments import tell
from keepwarm.bench.live.results import Measurement

_COLUMNS = "{:>8} {:>9} {:>10} {:>10} {:>10} {:>10} {:>7} {:>8}"


def heading(number: int, of: int) -> None:
    tell(f"\nRepeat {number} of {of}")
    tell(f"{'cache read':>40} {'hit rate':>21}")
    tell(_COLUMNS.format("question", "prompt", "predicted", "reported", "predicted", "reported", "idle s", "adds up"))


def row(request: Measurement) -> None:
    usage = request.usage
    idle = "-" if request.idle is None else f"{request.idle:.1f}"
    counts = map(count, (usage.prompt, request.predicted_read, usage.read))
    expected = "-" if request.predicted_rate is None else percent(request.predicted_rate)
    adds_up = {True: "yes", False: "NO", None: "-"}[request.adds_up]
    line = _COLUMNS.format(request.question, *counts, expected, percent(usage.hit_rate), idle, adds_up)
    tell(f"{line}  miss" if request.missed else line)
