"""HTML as lean text: headings, lists, tables, code and links, in the manner of Markdown."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "select", "nav"}
_PARAGRAPHS = {"p", "title", "table", "ul", "ol", "dl", "blockquote", "section", "article", "hr", "figure"}
_LINES = {"br", "div", "tr", "dt", "dd", "li", "header", "footer", "main", "summary", "caption"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}


def readable(html: str, url: str) -> str:
    """The text of a page, with its links made absolute."""
    page = _Page(url)
    with suppress(AssertionError):  # how the parser rejects a malformed <![ section; the text so far stands
        page.feed(html)
        page.close()
    return "".join(page.pieces).strip()


class _Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._unseen = self._preformatted = 0
        self._link = ""
        # Held back until text follows, so that empty elements leave no trace.
        self._breaks, self._space, self._opening = 0, "", ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        if self._unseen:
            return
        self._break(tag)
        if tag == "pre":
            self._opening += "```\n"
            self._preformatted += 1
        elif tag in _HEADINGS or tag == "li":
            self._opening = _HEADINGS.get(tag, "- ")
        elif tag in ("td", "th"):
            self._space = " | "
        elif self._preformatted:
            return
        elif tag == "code":
            self._opening += "`"
        elif tag == "a" and (link := self._target(dict(attrs).get("href") or "#")):
            self._link = link
            self._opening += "["

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= tag in _UNSEEN
            return
        if tag == "pre" and self._preformatted:
            self._preformatted -= 1
            self._end("```\n", "```" if self.pieces and self.pieces[-1].endswith("\n") else "\n```")
        elif tag == "code" and not self._preformatted:
            self._end("`", "`")
        elif tag == "a" and self._link:
            self._end("[", f"]({self._link})")
            self._link = ""
        elif tag in _HEADINGS or tag == "li":
            self._opening = ""
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        text = data if self._preformatted else re.sub(r"\s+", " ", data)
        words = text if self._preformatted else text.strip()
        if not text.startswith(words) or not words:
            self._space = self._space or " "
        if words:
            self.pieces += ["\n" * self._breaks or self._space, self._opening, words]
            self._breaks, self._space, self._opening = 0, "" if text.endswith(words) else " ", ""

    def _break(self, tag: str) -> None:
        wanted = 2 if tag in _PARAGRAPHS or tag in _HEADINGS or tag == "pre" else int(tag in _LINES)
        self._breaks = max(self._breaks, wanted)

    def _end(self, opening: str, closing: str) -> None:
        if self._opening.endswith(opening):
            self._opening = self._opening.removesuffix(opening)
        else:
            self.pieces.append(closing)

    def _target(self, href: str) -> str:
        """Where a link leads, or nothing if that is not another web page."""
        try:
            target = urljoin(self._url, href.strip())
        except ValueError:
            return ""
        return target if target.startswith(("http://", "https://")) and not href.startswith("#") else ""
