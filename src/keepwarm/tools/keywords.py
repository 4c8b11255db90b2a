"""Ranking tools by the words that they share with a query, in any language."""

import re
import unicodedata
from collections.abc import Mapping

_NAME_WEIGHT = 3
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, and Korean none before a particle.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


def best_matches(descriptions: Mapping[str, str], query: str) -> list[str]:
    """The names that match, best first. A word counts for more in a name, and for more the fewer tools have it."""
    in_name = {name: _words(name) for name in descriptions}
    in_description = {name: _words(text) | set(_unspaced(text)) for name, text in descriptions.items()}
    scores = dict.fromkeys(descriptions, 0.0)
    for word in sorted(_words(query)):
        named = {name for name in descriptions if word in in_name[name]}
        described = {name for name in descriptions if word in in_description[name]}
        for name in named:
            scores[name] += _NAME_WEIGHT / len(named | described)
        for name in described:
            scores[name] += 1 / len(named | described)
    return sorted((name for name in descriptions if scores[name]), key=lambda name: -scores[name])


def _words(text: str) -> set[str]:
    """Where there are no spaces, each pair of neighbouring characters stands for a word."""
    text = unicodedata.normalize("NFKC", text)
    words = {word.lower().removesuffix("s") for word in _WORD.findall(_UNSPACED.sub(" ", text))}
    for run in _UNSPACED.findall(text):
        pairs = max(len(run) - 1, 1)  # a lone character is a word too
        words.update(run[index : index + 2] for index in range(pairs))
    return words


def _unspaced(text: str) -> str:
    """The characters that a query of one character can find."""
    return "".join(_UNSPACED.findall(text))
