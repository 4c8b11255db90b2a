"""Token counts in one form for every provider."""

from collections.abc import Iterable

from msgspec import Struct

from keepwarm.prompt.entries import Json


class Usage(Struct, frozen=True):
    """`prompt` includes `read` and `written`. A count that the provider did not give is None."""

    prompt: int | None = None
    read: int | None = None
    written: int | None = None
    output: int | None = None

    @property
    def hit_rate(self) -> float | None:
        return self.read / self.prompt if self.prompt and self.read is not None else None

    @classmethod
    def parse(cls, raw: Json | None) -> "Usage":
        """Read the `usage` of a reply in any dialect."""
        from keepwarm.dialects.usage import read_usage

        return read_usage(raw)

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> "Usage":
        """The sum. A count that is missing from any of them makes that sum unknown."""
        all_of_them = list(usages)
        if not all_of_them:
            return cls()
        return cls(
            prompt=_sum([usage.prompt for usage in all_of_them]),
            read=_sum([usage.read for usage in all_of_them]),
            written=_sum([usage.written for usage in all_of_them]),
            output=_sum([usage.output for usage in all_of_them]),
        )


def _sum(counts: list[int | None]) -> int | None:
    if None in counts:
        return None
    return sum(count for count in counts if count)
