"""A token estimate that needs no vocabulary."""

import re

# The pieces into which byte-pair tokenizers tend to cut text.
_PIECE = re.compile(
    r"""
      [ _.]?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,4})  # a word, or a stretch of a long one
    | [0-9]{1,3}
    | [ ]?[!-/:-@\[-`{-~]{1,3}\n*            # punctuation takes the line break after it
    | \s{1,32}
    | [ ]?[\u0080-\u07ff]{1,5}               # Cyrillic, Greek, Arabic, accented Latin
    | [\u4e00-\u9fff]{1,2}
    | .
    """,
    re.VERBOSE,
)


def estimate(text: str) -> int:
    """Roughly how many tokens `text` takes. The same text always gives the same count."""
    return len(_PIECE.findall(text))
