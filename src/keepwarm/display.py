"""Text on its way to a reader."""

from keepwarm import regex

# Control characters other than tab and line feed, and the marks that reorder or hide text.
_UNSAFE = regex.lazy("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """Spell out whatever a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def counted(number: int, noun: str, plural: str = "") -> str:
    """As in `1 line` and `1,200 lines`. Give `plural` where it is not the noun with an s."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"
