"""The misses in a transcript. It holds each reply's counts, and those do not show which byte changed."""

from msgspec.structs import replace

from keepwarm.doctor import unchanged
from keepwarm.doctor.cache_rules import CacheRules
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.tool_use import CHARACTERS_A_TOKEN
from keepwarm.doctor.transcripts.steps import AgentTranscript, TranscriptStep

_LIMITS = (
    "A transcript's counts show how much was paid again, and when; a pause, a change of model and a compaction can be "
    "told. Which byte changed cannot: record with `keepwarm watch` for that. Requests that an agent leaves out of its "
    "transcript, such as those for a title, are not counted."
)


def examine_transcript(transcript: AgentTranscript, diagnosis: Diagnosis, lifetime: float | None) -> None:
    diagnosis.note(_LIMITS)
    diagnosis.tally("missing parent", transcript.missing_parents)
    diagnosis.tally("cycle", transcript.cycles)
    diagnosis.tally("missing subagent", transcript.missing_subagents)
    own = []
    for step in transcript.steps:
        if not step.copied and diagnosis.is_new(step.key):
            own.append(step)
        elif diagnosis.covers(step.time):
            diagnosis.tally("copy")
    examiner = _StepExaminer(transcript, own, diagnosis, lifetime)
    for step in transcript.steps:
        examiner.examine(step)
    diagnosis.end_session()


class _StepExaminer:
    def __init__(
        self, transcript: AgentTranscript, own: list[TranscriptStep], diagnosis: Diagnosis, lifetime: float | None
    ) -> None:
        self._transcript = transcript
        self._diagnosis = diagnosis
        self._lifetime = lifetime
        self._numbers = {step: number for number, step in enumerate(own)}
        self._used: dict[TranscriptStep, float] = {}  # when a later request last read a step's prefix
        self._head = _head(transcript)
        self._unused_tools = min(_unused_tools(transcript), self._head)

    def examine(self, step: TranscriptStep) -> None:
        parent = step.origin.after
        idle = None
        if parent:
            idle = self._idle(step, parent)
            if not step.usage.written:  # it shows no lifetime of its own
                step.long = parent.long
        if step in self._numbers:
            self._diagnosis.add(self._row(step, parent, idle))

    def _idle(self, step: TranscriptStep, parent: TranscriptStep) -> float | None:
        if step.time is None or parent.time is None:
            return None
        used = self._used.get(parent, parent.time)
        if step.source == "keepalive" or not step.side:
            self._used[parent] = max(used, step.time)
        return max(step.time - used, 0)

    def _row(self, step: TranscriptStep, parent: TranscriptStep | None, idle: float | None) -> Row:
        tariff = self._diagnosis.tariff(step.model)
        miss = self._miss(step, parent, idle, tariff.rules) if parent and not step.side else None
        if miss and parent:
            miss = replace(miss, parent=self._numbers.get(parent))
        row = Row(
            request=self._numbers[step],
            cold=parent is None and not step.side,
            time=step.time,
            model=step.model,
            tariff=tariff,
            price=tariff.price(step.time),
            usage=step.usage,
            long=step.long,
            idle=idle,
            miss=miss,
            opens_turn=step.origin.asked and not step.side,
            source=step.source,
            agent=self._transcript.agent,
            project=self._transcript.project,
            session=self._transcript.session,
        )
        if step.source == "turn":
            row.head = self._head
            row.unused_tools = self._unused_tools
        if parent and not (step.side or step.origin.compacted or _shrank(step, parent)):
            row.extends = self._numbers.get(parent)
            row.results = parent.calls
        return row

    def _miss(self, step: TranscriptStep, parent: TranscriptStep, idle: float | None, rules: CacheRules) -> Miss | None:
        read = step.usage.read
        owed = min(parent.usage.prompt or 0, step.usage.prompt or 0)
        if read is None or read >= owed:
            return None
        if not unchanged.fell_short(owed, read, bool(parent.usage.read or parent.usage.written), rules):
            return None
        tokens = owed - read
        if _shrank(step, parent) and not step.origin.compacted:
            return None
        if parent.model != step.model:
            return Miss(cause="model", culprit="model", tokens=tokens)
        if step.origin.compacted:
            return Miss(cause="declared", culprit="declared", detail="compact", tokens=tokens)
        lasts = rules.profile.long_lifetime if parent.long else (self._lifetime or rules.profile.lifetime)
        if expiry := unchanged.expired(idle, lasts):
            return replace(expiry, tokens=tokens)
        return Miss(cause="unknown", culprit="unknown", tokens=tokens)


def _shrank(step: TranscriptStep, parent: TranscriptStep) -> bool:
    """Something that the transcript does not show replaced the context, so what was sent before is not known."""
    return 2 * (step.usage.prompt or 0) < (parent.usage.prompt or 0)


def _head(transcript: AgentTranscript) -> int:
    """The first prompt, less the user's own words."""
    first = next((step for step in transcript.steps if step.source == "turn"), None)
    if first is None or transcript.opening is None:
        return 0
    return max(round((first.usage.prompt or 0) - transcript.opening / CHARACTERS_A_TOKEN), 0)


def _unused_tools(transcript: AgentTranscript) -> int:
    declared = {name: size for name, size in transcript.tools.items() if name.startswith("mcp__")}
    if not declared:
        return 0
    called = {call.name for step in transcript.steps for call in step.calls}
    return round(sum(size for name, size in declared.items() if name not in called) / CHARACTERS_A_TOKEN)
