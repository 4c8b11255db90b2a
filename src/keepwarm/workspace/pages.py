"""A web page's bytes as text, and its HTML as lean Markdown."""

import re
import warnings
from itertools import islice
from urllib.parse import urljoin

import webencodings
from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

MOST_TAGS = 50_000
_UNSEEN = ["script", "style", "noscript", "template", "svg", "iframe", "select", "nav", "img", "video"]


class _Converter(MarkdownConverter):
    """Tables are plain rows of cells: that takes fewer tokens, and the library's way is quadratic in the rows."""

    def convert_td(self, cell: Tag, text: str, parent_tags: set[str]) -> str:
        return text.strip() + " | "

    convert_th = convert_td

    def convert_tr(self, row: Tag, text: str, parent_tags: set[str]) -> str:
        return text.removesuffix(" | ") + "\n"


_MARKDOWN = _Converter(
    heading_style="atx",
    bullets="-",
    strip=["b", "strong", "i", "em"],
    escape_asterisks=False,
    escape_underscores=False,
    wrap=True,
    wrap_width=None,
)


def decoded(body: bytes, charset: str | None, is_html: bool) -> str:
    """A byte order mark decides, then the header's charset, then the page's own, and last UTF-8.

    As in a browser, a charset that is not an encoding of the web is passed over.
    """
    encoding = webencodings.lookup(charset or "")
    if encoding is None:
        declared = EncodingDetector.find_declared_encoding(body, is_html) or ""
        if not declared.startswith("utf-16"):  # It was just read as ASCII, so that cannot be true.
            encoding = webencodings.lookup(declared)
    text: str = webencodings.decode(body, encoding or webencodings.UTF8)[0]
    return text


def shortened(html: str) -> str:
    """The page up to the limit on tags, by which the time to convert it goes."""
    first_too_many = next(islice(re.finditer("<[A-Za-z]", html), MOST_TAGS, None), None)
    return html[: first_too_many.start()] if first_too_many else html


def readable(html: str, url: str) -> str:
    """The text of a page, with its links made absolute."""
    with warnings.catch_warnings(action="ignore"):  # advice to programmers, such as that the page looks like XML
        page = BeautifulSoup(html, "lxml")
    for element in page.find_all(_UNSEEN):
        element.decompose()
    for title in page.find_all("title"):
        title.name = "p"
    for numbered in page.find_all("ol"):
        numbered.name = "ul"  # The library numbers each item by counting those before it, which is quadratic.
    for link in page.find_all("a"):
        link.attrs = {"href": _target(url, str(link.get("href", "#")))}
    try:
        markdown = _MARKDOWN.convert_soup(page)
    except RecursionError:  # Hundreds of tags were left open.
        return page.get_text("\n", strip=True)
    return re.sub(r"\n\n(?: \n+)+", "\n\n", markdown).strip()  # The space between two blocks is no paragraph.


def _target(url: str, href: str) -> str:
    """Where a link leads, or nothing if that is not another web page."""
    if href.startswith("#"):
        return ""
    try:
        target = urljoin(url, href.strip())
    except ValueError:
        return ""
    return target if target.startswith(("http://", "https://")) else ""
